"""Reads what some schemas, which must all hold, say about an object or an array."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from logitsmith.grammar.subschemas import (
    ANNOTATIONS,
    TARGETS,
    TYPES,
    UNIQUE,
    Schema,
    pointed_to,
    types_of,
)
from logitsmith.grammar.text_checks import finds

_MOST_BRANCHES = 256
_MOST_STEPS = 4096  # in opening one schema's references and unions
_NO_LIMITS = {*ANNOTATIONS, TARGETS, UNIQUE, "readOnly", "writeOnly"}  # for a grammar
# These limit an object or an array as a whole, so it cannot be spelt out member by member.
_ON_WHOLE_VALUE = {
    *("const", "enum", "not", "oneOf", "if", "then", "else", "$dynamicRef", "$recursiveRef"),
    *("contains", "minContains", "maxContains", "unevaluatedItems", "uniqueItems"),
    *("dependencies", "dependentRequired", "dependentSchemas"),
    *("propertyNames", "unevaluatedProperties"),
}


class TooComplexError(Exception):
    """A schema has too many branches to be opened, or a reference that leads nowhere."""


class Conjunction:
    """Schemas that must all hold. None has `allOf`, `anyOf` or `$ref`.

    Where a method returns a list of schemas, all of those must hold too.
    """

    def __init__(self, parts: Sequence[Schema]) -> None:
        self.parts = parts

    @property
    def types(self) -> list[str]:
        """Those that every part allows."""
        return [name for name in TYPES.values() if all(_has_type(p, name) for p in self.parts)]

    @property
    def is_by_members(self) -> bool:
        """Whether an object or an array fits if each of its members does, and their number."""
        return not any(part.keys() & _ON_WHOLE_VALUE for part in self.parts)

    def required_keys(self) -> list[str]:
        required = self._union("required")
        return [key for key in self.keys() if key in required]

    def optional_keys(self) -> list[str]:
        required = self._union("required")
        optional = (key for key in self._union("properties") if key not in required)
        return [key for key in optional if False not in self.under_key(key)]

    def keys(self) -> list[str]:
        """Returns those that are declared or required, in the schemas' order."""
        return list(self._union("properties") | self._union("required"))

    def patterns(self) -> list[str]:
        return list(self._union("patternProperties"))

    def under_key(self, key: str) -> list[Any]:
        """Returns the schemas for a key's value."""
        found = []
        for part in self.parts:
            by_pattern = part.get("patternProperties", {}).items()
            own = [child for pattern, child in by_pattern if finds(pattern, key)]
            if key in part.get("properties", {}):
                own.insert(0, part["properties"][key])
            found += own or [part.get("additionalProperties", True)]
        return found

    def under_pattern(self, pattern: str | None) -> list[Any]:
        """Returns the schemas for an undeclared key that matches this pattern alone, or none."""
        return [
            part.get("patternProperties", {}).get(pattern, part.get("additionalProperties", True))
            for part in self.parts
        ]

    def prefix_length(self) -> int:
        """Returns how many of an array's first items have schemas of their own."""
        return max((len(_items_of(part)[0]) for part in self.parts), default=0)

    def under_index(self, index: int) -> list[Any]:
        """Returns the schemas for an array's item."""
        items = map(_items_of, self.parts)
        return [prefix[index] if index < len(prefix) else rest for prefix, rest in items]

    def bounds(self, counted: str) -> tuple[int, float]:
        """Returns the fewest and the most "Items" or "Properties"."""
        least = max((part.get(f"min{counted}", 0) for part in self.parts), default=0)
        most = min((part.get(f"max{counted}", math.inf) for part in self.parts), default=math.inf)
        return least, most

    def children(self) -> list[list[Any]]:
        """Returns the schemas for each kind of member."""
        found: list[list[Any]] = []
        if "object" in self.types:
            found += map(self.under_key, self.keys())
            found += map(self.under_pattern, [*self.patterns(), None])
        if "array" in self.types:
            found += map(self.under_index, range(self.prefix_length() + 1))
        return found

    def _union(self, keyword: str) -> dict[str, None]:
        return dict.fromkeys(name for part in self.parts for name in part.get(keyword, ()))


def branches_of(schemas: Iterable[Any], root: Schema) -> list[Conjunction]:
    """Returns conjunctions whose union is what all the schemas allow."""
    branches: list[Conjunction] = []
    unfinished: list[tuple[list[Schema], list[Any]]] = [([], list(schemas))]
    for _ in range(_MOST_STEPS):
        if not unfinished:
            return [branch for branch in branches if branch.types]
        if len(branches) + len(unfinished) > _MOST_BRANCHES:
            break
        parts, pending = unfinished.pop()
        if not pending:
            branches.append(Conjunction(parts))
        else:
            unfinished += reversed(_opened(parts, pending, root))
    raise TooComplexError


def name_of(branches: Iterable[Conjunction]) -> str:
    """Returns a text that is the same for equal branches."""
    return json.dumps([branch.parts for branch in branches])


def _opened(
    parts: list[Schema], pending: list[Any], root: Schema
) -> list[tuple[list[Schema], list[Any]]]:
    """Moves the first pending schema to the parts. There is one result for each of its branches."""
    schema, *rest = pending
    if isinstance(schema, bool):
        return [(parts, rest)] if schema else []
    own = {name: value for name, value in schema.items() if name not in _NO_LIMITS}
    inner = list(own.pop("allOf", ()))
    if "$ref" in own:
        target = pointed_to(own.pop("$ref"), root)
        if target is None:
            raise TooComplexError
        inner.insert(0, target)
    options = own.pop("anyOf", [True])
    if own and own not in parts:
        parts = [*parts, own]
    return [(parts, [*inner, option, *rest]) for option in options]


def _has_type(schema: Schema, name: str) -> bool:
    given = types_of(schema)
    return not given or name in given or (name == "integer" and "number" in given)


def _items_of(schema: Schema) -> tuple[list[Any], Any]:
    """Returns the schemas of the first items, and that of the rest. Draft 7 has other names."""
    items = schema.get("items", True)
    if isinstance(items, list):
        return items, schema.get("additionalItems", True)
    return schema.get("prefixItems", []), items
