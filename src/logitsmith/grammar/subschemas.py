"""Finding one's way in a JSON schema."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from logitsmith.matching import patterns

Schema = dict[str, Any]

# Our own keywords, for what is checked on the text. llguidance ignores them.
UNIQUE, CHECK, KEYS = "x-logitsmith-unique", "x-logitsmith-check", "x-logitsmith-keys"

REMARKS = {"$ref", "title", "description", "default", "examples"}
_compiled = lru_cache(256)(patterns.compile_pattern)
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_COMBINED = ("allOf", "anyOf", "oneOf")
_NESTED = (*_COMBINED, "items", "prefixItems", "additionalItems", "additionalProperties")


def with_children(schema: Schema, path: str, change: Callable[[Any, str], Any]) -> Schema:
    """Returns a copy with each direct subschema replaced by `change(subschema, its path)`."""
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _BY_NAME and isinstance(value, dict):
            copy[keyword] = {
                n: change(child, f"{path}/{keyword}/{n}") for n, child in value.items()
            }
        elif keyword in _NESTED and isinstance(value, list):
            copy[keyword] = [
                change(child, f"{path}/{keyword}/{n}") for n, child in enumerate(value)
            ]
        elif keyword in _NESTED:
            copy[keyword] = change(value, f"{path}/{keyword}")
    return copy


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
        found = found.get(part.replace("~1", "/").replace("~0", "~"))
    return found


def resolved(schema: Any, root: Schema) -> Schema:
    """Returns the schema with its references followed, as far as that needs no merging."""
    for _ in range(16):
        target = pointed_to(schema.get("$ref"), root) if isinstance(schema, dict) else None
        if not isinstance(target, dict) or (schema.keys() & target.keys()) - REMARKS:
            break
        schema = {keyword: value for keyword, value in schema.items() if keyword != "$ref"} | target
    return schema if isinstance(schema, dict) else {}


def finite_values(schema: Any, root: Schema) -> list[Any] | None:
    """Returns all the values that a schema could allow, if it plainly allows only a few."""
    schema = resolved(schema, root)
    if "const" in schema or isinstance(schema.get("enum"), list):
        return [schema["const"]] if "const" in schema else list(schema["enum"])
    low, high = schema.get("minimum"), schema.get("maximum")
    if schema.get("type") == "integer" and type(low) is type(high) is int and high - low < 256:
        return list(range(low, high + 1))
    return [True, False] if schema.get("type") == "boolean" else None


class Applicable:
    """A `Shape`: the subschemas that may apply to one value. Of alternatives, all count."""

    def __init__(self, schemas: list[Any], root: Schema) -> None:
        found: dict[int, Schema] = {}
        while schemas:
            if isinstance(schema := schemas.pop(), dict) and id(schema) not in found:
                found[id(schema)] = schema
                schemas += [part for keyword in _COMBINED for part in schema.get(keyword, ())]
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


def _children(schema: Schema, step: str | int | None) -> Iterator[Any]:
    if step is None:
        yield schema.get(KEYS)
    elif isinstance(step, str):
        named = [
            child for p, child in schema.get("patternProperties", {}).items() if finds(p, step)
        ]
        named += [schema["properties"][step]] if step in schema.get("properties", {}) else []
        yield from named or [schema.get("additionalProperties")]
    else:
        items = schema.get("items")
        first, rest = (
            (items, schema.get("additionalItems"))
            if isinstance(items, list)
            else (schema.get("prefixItems", ()), items)
        )
        yield first[step] if step < len(first) else rest
