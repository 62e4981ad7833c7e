"""What texts the values of a schema can hold, as far as that is plain to see."""

import json
import math
from typing import Any, NamedTuple

from logitsmith.grammar.subschemas import COMBINED, Schema, pointed_to, types_of


class Contents(NamedTuple):
    """What the values of a schema can hold.

    Keys that a schema only tolerates beside its `properties` are not counted.
    """

    longest_string: float  # of those that the model is free to write; 0 if there are none
    fixed: list[str]  # the values of `enum` and `const`, as JSON
    has_numbers: bool


def contents_of(root: Schema) -> Contents:
    """Walks a schema and collects what its values can hold."""
    longest = 0.0
    fixed: list[str] = []
    has_numbers = False
    pending: list[Any] = [root]
    seen: set[int] = set()
    while pending:
        given = pending.pop()
        schema = {} if given is True else given
        if not isinstance(schema, dict) or id(given) in seen:
            continue
        seen.add(id(given))
        if "const" in schema or "enum" in schema:
            values = schema.get("enum", [schema.get("const")])
            fixed += (json.dumps(value, ensure_ascii=False) for value in values)
            continue
        branches = [branch for name in COMBINED for branch in schema.get(name, ())]
        if "$ref" in schema:
            branches.append(pointed_to(schema["$ref"], root))
        pending += branches
        pending += schema.get("properties", {}).values()
        pending += schema.get("prefixItems", ())
        pending += schema.get("patternProperties", {}).values()
        types = set(types_of(schema))
        if not types and not branches:  # it allows anything
            types = {"string", "number"}
        if "object" in types:
            pending.append(schema.get("additionalProperties", "properties" not in schema))
        if "array" in types:
            pending.append(schema.get("items", True))
        if "string" in types:
            longest = max(longest, schema.get("maxLength", math.inf))
        if "number" in types or "integer" in types:
            has_numbers = True
    return Contents(longest_string=longest, fixed=fixed, has_numbers=has_numbers)
