"""Finding one's way in a JSON schema."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from logitsmith.errors import RequestError
from logitsmith.matching import patterns
from logitsmith.matching.json_values import comparable

Schema = dict[str, Any]

# Our own keywords, for what is checked on the text. llguidance ignores them.
UNIQUE, CHECK, KEYS = "x-logitsmith-unique", "x-logitsmith-check", "x-logitsmith-keys"
# Here go all the subschemas that a reference names. The name of each is its original path.
TARGETS = "$defs"

REMARKS = {"title", "description", "default", "examples", "deprecated", "$comment", "$schema"}
SIDES = ("minimum", -1), ("maximum", 1)
TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
TYPES |= {list: "array", dict: "object"}
# A pattern for a month and a day that every year has.
DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
INVALID = "it is no valid schema. Check the types of its keywords."
_compiled = lru_cache(256)(patterns.compile_for_search)
COMBINED = ("allOf", "anyOf", "oneOf")
_NESTED = {*COMBINED, "items", "prefixItems", "additionalItems"}
_NESTED |= {"additionalProperties", "propertyNames"}
_LONGEST_PATH = 200
_MOST_UNIONS, _MOST_INTEGERS = 100, 256  # that are taken apart, and that are listed


def refusal(path: str, cause: str) -> RequestError:
    return RequestError(f"it cannot be enforced at {path}: {cause}")


def path_below(path: str, *steps: object) -> str:
    """Paths are for messages. They are cut, or a long key would be copied for all below it."""
    return "/".join([path, *map(str, steps)])[:_LONGEST_PATH]


def with_children(schema: Schema, path: str, change: Callable[[Any, str], Any]) -> Schema:
    """Returns a copy with each direct subschema replaced by `change(subschema, its path)`."""

    def changed(child: Any, *steps: Any) -> Any:
        is_path = steps[0] == TARGETS and steps[1].startswith("#")  # a target's name may be one
        return change(child, steps[1] if is_path else path_below(path, *steps))

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in ("properties", "patternProperties", TARGETS) and isinstance(value, dict):
            copy[keyword] = {name: changed(child, keyword, name) for name, child in value.items()}
        elif keyword in _NESTED and isinstance(value, list):
            copy[keyword] = [changed(child, keyword, n) for n, child in enumerate(value)]
        elif keyword in _NESTED:
            copy[keyword] = changed(value, keyword)
    return copy


def reference_to(path: str) -> str:
    """Returns the `$ref` for one of the `TARGETS`."""
    return f"#/{TARGETS}/{quote(path.replace('~', '~0').replace('/', '~1'), errors='replace')}"


def path_of(reference: str) -> str:
    """The inverse of `reference_to`."""
    return _unescaped(unquote(reference).rpartition("/")[2])


def pointed_to(reference: object, root: Schema) -> Any:
    """Returns what a `$ref` within the document names, or None."""
    if not isinstance(reference, str) or reference.split("/")[0] != "#":
        return None
    found: Any = root
    for part in unquote(reference).split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        if not isinstance(found, dict):
            return None
        found = found.get(_unescaped(part))
    return found


def _unescaped(part: str) -> str:
    return part.replace("~1", "/").replace("~0", "~")


def resolved(schema: Any, root: Schema) -> Schema:
    """Returns the schema with its references followed, as far as that needs no merging."""
    for _ in range(16):
        target = pointed_to(schema.get("$ref"), root) if isinstance(schema, dict) else None
        if not isinstance(target, dict) or (schema.keys() & target.keys()) - REMARKS - {"$ref"}:
            break
        schema = {keyword: value for keyword, value in schema.items() if keyword != "$ref"} | target
        schema.pop(TARGETS, None)  # the root has them
    return schema if isinstance(schema, dict) else {}


def alternatives(
    schema: Any, root: Schema, unions: tuple[str, ...] = ("anyOf", "oneOf")
) -> list[Any]:
    """Returns the branches of a schema that is only a union, and theirs in turn; or else itself."""
    found, due, room = [], [schema], _MOST_UNIONS
    while due:
        whole = resolved(branch := due.pop(), root)
        keywords = [*whole.keys() - REMARKS]
        if room and len(keywords) == 1 and keywords[0] in unions:
            due += reversed(whole[keywords[0]])
            room -= 1
        else:
            found.append(branch)
    return found


def finite_values(schema: Any, root: Schema) -> list[Any] | None:
    """Returns all the values that a schema could allow, if it plainly allows only a few."""
    found: dict[object, Any] = {}
    for branch in alternatives(schema, root):
        if (values := _own_values(resolved(branch, root))) is None:
            return None
        found |= {comparable(value): value for value in values}
    return [*found.values()]


def types_of(schema: Schema) -> list[str]:
    """Returns the types that a schema names, which are none if it allows any."""
    given = schema.get("type", [])
    return [given] if isinstance(given, str) else list(given)


def _own_values(schema: Schema) -> list[Any] | None:
    if "const" in schema or isinstance(schema.get("enum"), list):
        return [schema["const"]] if "const" in schema else list(schema["enum"])
    by_type: dict[str, list[Any]] = {"null": [None], "boolean": [True, False]}
    low, high = (_integer_bound(schema, side, sign) for side, sign in SIDES)
    if high - low < _MOST_INTEGERS:
        step = schema.get("multipleOf") if type(schema.get("multipleOf")) is int else 1
        by_type["integer"] = [n for n in range(int(low), int(high) + 1) if not n % (step or 1)]
    if not (types := types_of(schema)) or {*types} - by_type.keys():
        return None
    return [value for name in types for value in by_type[name]]


def _integer_bound(schema: Schema, side: str, sign: int) -> float:
    """Returns the last whole number that a schema allows on one side, or else an infinity."""
    bounds = [math.inf]
    if side in schema:
        bounds.append(math.floor(sign * schema[side]))
    exclusive = schema.get(f"exclusive{side.title()}", False)
    exclusive = schema.get(side, False) if exclusive is True else exclusive  # a flag in draft 4
    if exclusive is not False:
        bounds.append(math.ceil(sign * exclusive) - 1)
    return sign * min(bounds)


class Applicable:
    """A `Shape`: the subschemas that may apply to one value. Of alternatives, all count."""

    def __init__(self, schemas: list[Any], root: Schema) -> None:
        found: dict[int, Schema] = {}
        while schemas:
            if isinstance(schema := schemas.pop(), dict) and id(schema) not in found:
                found[id(schema)] = schema
                schemas += [part for keyword in COMBINED for part in schema.get(keyword, ())]
                schemas.append(pointed_to(schema.get("$ref"), root))
        self._schemas, self._root = list(found.values()), root
        self._checks = [schema[CHECK] for schema in self._schemas if CHECK in schema]
        self._last: tuple[object, Applicable] | None = None
        self.is_unique = any(UNIQUE in schema for schema in self._schemas)
        self.checks_text = bool(self._checks)

    def child(self, step: str | int | None) -> "Applicable":
        if not (last := self._last) or last[0] != step:  # it is asked for again at every token
            children = [child for schema in self._schemas for child in _children(schema, step)]
            last = self._last = step, Applicable(children, self._root)
        return last[1]

    def accepts(self, text: str) -> bool:
        """Each check has the looser pattern that the grammar got, and the patterns that count."""
        return all(
            not finds(loose, text) or all(finds(pattern, text) for pattern in strict)
            for loose, *strict in self._checks
        )


def finds(pattern: str, text: str) -> bool:
    return patterns.is_in(_compiled(pattern), text)


def finds_or_refuses(pattern: str, text: str, path: str) -> bool:
    """Like `finds`, while the schema is prepared: a fault in the pattern names its path."""
    try:
        return finds(pattern, text)
    except RequestError as error:
        raise refusal(path, str(error)) from None


def _children(schema: Schema, step: str | int | None) -> Iterator[Any]:
    if step is None:
        yield schema.get(KEYS)
    elif isinstance(step, str):
        by_pattern, own = schema.get("patternProperties", {}), schema.get("properties", {})
        named = [child for pattern, child in by_pattern.items() if finds(pattern, step)]
        named += [own[step]] if step in own else []
        yield from named or [schema.get("additionalProperties")]
    elif isinstance(items := schema.get("items"), list):  # as before the draft of 2020
        yield items[step] if step < len(items) else schema.get("additionalItems")
    else:
        yield schema["prefixItems"][step] if step < len(schema.get("prefixItems", ())) else items
