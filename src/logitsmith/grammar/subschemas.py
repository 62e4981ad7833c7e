"""Helpers that walk a JSON schema, follow its references and say what it allows."""

import json
import math
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

from logitsmith.checking.views.json_values import comparable
from logitsmith.errors import RequestError

Schema = dict[str, Any]

# Our own keywords, for what is checked on the text. llguidance ignores them.
UNIQUE = "x-logitsmith-unique"  # no item of an array, or key of an object, may repeat
CHECK = "x-logitsmith-check"  # the grammar's looser pattern, then those that a string must match
KEYS = "x-logitsmith-keys"  # a schema for the keys of an object
# Here go all the subschemas that a reference names. The name of each is its original path.
TARGETS = "$defs"

# These keywords describe a value and do not limit it.
ANNOTATIONS = {"title", "description", "default", "examples", "deprecated", "$comment", "$schema"}
# Each bound of a number, with the sign by which to multiply it so that less is tighter.
SIDES = (("minimum", -1), ("maximum", 1))
TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
    list: "array",
    dict: "object",
}
# A pattern for a month and a day that every year has.
DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
INVALID = "it is no valid schema. Check the types of its keywords."
COMBINED = ("allOf", "anyOf", "oneOf")

# The keywords whose value is a subschema or a list of them.
_NESTED = {
    *COMBINED,
    "items",
    "prefixItems",
    "additionalItems",
    "additionalProperties",
    "propertyNames",
}
_LONGEST_PATH = 200
_MOST_REFERENCES_FOLLOWED = 16
_MOST_UNIONS_OPENED = 100
_MOST_INTEGERS_LISTED = 256


def refusal(path: str, cause: str) -> RequestError:
    """Returns the error for a part of a schema that cannot be enforced."""
    return RequestError(f"it cannot be enforced at {path}: {cause}")


def path_below(path: str, *steps: object) -> str:
    """Paths are for messages. They are cut, or a long key would be copied for all below it."""
    return "/".join([path, *map(str, steps)])[:_LONGEST_PATH]


def with_children(schema: Schema, path: str, change: Callable[[Any, str], Any]) -> Schema:
    """Returns a copy with each direct subschema replaced by `change(subschema, its path)`."""

    def changed(child: Any, *steps: Any) -> Any:
        if steps[0] == TARGETS and steps[1].startswith("#"):  # the target's name is its path
            return change(child, steps[1])
        return change(child, path_below(path, *steps))

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in ("properties", "patternProperties", TARGETS) and isinstance(value, dict):
            copy[keyword] = {name: changed(child, keyword, name) for name, child in value.items()}
        elif keyword in _NESTED and isinstance(value, list):
            copy[keyword] = [changed(child, keyword, index) for index, child in enumerate(value)]
        elif keyword in _NESTED:
            copy[keyword] = changed(value, keyword)
    return copy


def reference_to(path: str) -> str:
    """Returns the `$ref` for one of the `TARGETS`."""
    escaped = path.replace("~", "~0").replace("/", "~1")
    return f"#/{TARGETS}/{quote(escaped, errors='replace')}"


def path_of(reference: str) -> str:
    """Returns the path that `reference_to` made a reference of."""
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


def with_movable_parts(schema: Schema) -> Schema:
    """Returns an equal schema in which no reference is "#", which in a part would be that part."""
    root = json.loads(json.dumps(schema).replace('"$ref": "#"', f'"$ref": "#/{TARGETS}/root"'))
    targets = root.pop(TARGETS, {})
    return {**root, TARGETS: targets | {"root": root}}


def as_document(part: Schema, root: Schema) -> Schema:
    """Gives a part of such a schema whatever its references name, so that it can stand alone."""
    if '"$ref"' not in json.dumps(part):
        return part
    return part | {TARGETS: root[TARGETS]}


def resolved(schema: Any, root: Schema) -> Schema:
    """Returns the schema with its references followed, as far as that needs no merging."""
    for _ in range(_MOST_REFERENCES_FOLLOWED):
        if not isinstance(schema, dict):
            break
        target = pointed_to(schema.get("$ref"), root)
        if not isinstance(target, dict):
            break
        in_both = (schema.keys() & target.keys()) - ANNOTATIONS - {"$ref"}
        if in_both:
            break
        schema = {keyword: value for keyword, value in schema.items() if keyword != "$ref"} | target
        schema.pop(TARGETS, None)  # the root has them
    return schema if isinstance(schema, dict) else {}


def alternatives(
    schema: Any, root: Schema, unions: tuple[str, ...] = ("anyOf", "oneOf")
) -> list[Any]:
    """Returns the branches of a schema that is only a union, and theirs in turn; or else itself."""
    found = []
    pending = [schema]
    unions_left = _MOST_UNIONS_OPENED
    while pending:
        branch = pending.pop()
        whole = resolved(branch, root)
        keywords = list(whole.keys() - ANNOTATIONS)
        if unions_left and len(keywords) == 1 and keywords[0] in unions:
            pending += reversed(whole[keywords[0]])
            unions_left -= 1
        else:
            found.append(branch)
    return found


def finite_values(schema: Any, root: Schema) -> list[Any] | None:
    """Returns all the values that a schema could allow, if it plainly allows only a few."""
    found: dict[object, Any] = {}
    for branch in alternatives(schema, root):
        values = _own_values(resolved(branch, root))
        if values is None:
            return None
        found |= {comparable(value): value for value in values}
    return list(found.values())


def types_of(schema: Schema) -> list[str]:
    """Returns the types that a schema names, which are none if it allows any."""
    given = schema.get("type", [])
    return [given] if isinstance(given, str) else list(given)


def _own_values(schema: Schema) -> list[Any] | None:
    """Returns the values of a schema without branches, or None if there are many."""
    if "const" in schema:
        return [schema["const"]]
    if isinstance(schema.get("enum"), list):
        return list(schema["enum"])
    by_type: dict[str, list[Any]] = {"null": [None], "boolean": [True, False]}
    low, high = (_integer_bound(schema, side, sign) for side, sign in SIDES)
    if high - low < _MOST_INTEGERS_LISTED:
        step = schema.get("multipleOf")
        if type(step) is not int or step == 0:
            step = 1
        by_type["integer"] = [n for n in range(int(low), int(high) + 1) if n % step == 0]
    types = types_of(schema)
    if not types or not set(types) <= by_type.keys():
        return None
    return [value for name in types for value in by_type[name]]


def _integer_bound(schema: Schema, side: str, sign: int) -> float:
    """Returns the last whole number that a schema allows on one side, or else an infinity."""
    bounds = [math.inf]
    if side in schema:
        bounds.append(math.floor(sign * schema[side]))
    exclusive = schema.get(f"exclusive{side.title()}", False)
    if exclusive is True:  # in draft 4, it is a flag on the inclusive bound
        exclusive = schema.get(side, False)
    if exclusive is not False:
        bounds.append(math.ceil(sign * exclusive) - 1)
    return sign * min(bounds)
