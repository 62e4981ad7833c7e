"""What texts the values of a schema can hold, as far as that is plain to see."""

import json
import math
from typing import Any, NamedTuple

from logitsmith.grammar.subschemas import COMBINED, Schema, pointed_to, types_of


class Contents(NamedTuple):
    """Keys that a schema only tolerates beside its `properties` are not counted."""

    longest_string: float  # of those that the model is free to write; 0 if there are none
    fixed: list[str]  # the values of `enum` and `const`, as JSON
    has_numbers: bool


def contents_of(root: Schema) -> Contents:
    longest, fixed, has_numbers = 0.0, list[str](), False
    due: list[Any] = [root]
    seen: set[int] = set()
    while due:
        schema = {} if (given := due.pop()) is True else given
        if not isinstance(schema, dict) or id(given) in seen:
            continue
        seen.add(id(given))
        if "const" in schema or "enum" in schema:
            values = schema.get("enum", [schema.get("const")])
            fixed += (json.dumps(value, ensure_ascii=False) for value in values)
            continue
        branches = [branch for name in COMBINED for branch in schema.get(name, ())]
        branches += [pointed_to(schema["$ref"], root)] if "$ref" in schema else []
        due += [*branches, *schema.get("properties", {}).values(), *schema.get("prefixItems", ())]
        due += schema.get("patternProperties", {}).values()
        types = {*(types_of(schema) or (() if branches else ("string", "number")))}
        if "object" in types:
            due.append(schema.get("additionalProperties", "properties" not in schema))
        if "array" in types:
            due.append(schema.get("items", True))
        if "string" in types:
            longest = max(longest, schema.get("maxLength", math.inf))
        has_numbers |= not types.isdisjoint(("number", "integer"))
    return Contents(longest, fixed, has_numbers)
