"""Rewrites a JSON schema into one that llguidance takes.

Whatever the rewritten schema allows, and its checks on the text accept, the original allows too.
A keyword that cannot be rewritten is left in place, for llguidance to refuse.
"""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from logitsmith.checking.finders.patterns import without_assertions
from logitsmith.errors import Notice, RequestError, listed
from logitsmith.grammar.fixed_strings import keys_of_fixed_strings
from logitsmith.grammar.key_names import KeyNames
from logitsmith.grammar.key_state import MOST_TRACKED_KEYS
from logitsmith.grammar.one_of import kept_apart
from logitsmith.grammar.references import bundled
from logitsmith.grammar.subschemas import (
    CHECK,
    KEYS,
    SIDES,
    TARGETS,
    UNIQUE,
    Schema,
    alternatives,
    finite_values,
    path_of,
    reference_to,
    types_of,
    with_children,
)
from logitsmith.grammar.text_checks import ApplicableSchemas, finds, finds_or_refuses
from logitsmith.pacing import paced

# The formats that llguidance enforces.
_FORMATS = {
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "time",
    "uri",
    "uuid",
}
# These stand in for a bound that is missing, or that llguidance cannot write out.
_LARGEST_INTEGER = 9 * 10**18
_LARGEST_FLOAT = 9 * 10**15  # a float holds every whole number only up to about here
_SMALLEST = 1e-15


class PreparedSchema:
    """A schema, ready to compile.

    Attributes:
        schema: What llguidance gets.
        keys: The names of its properties, sorted. Rules do not judge those.
        keys_of_fixed_strings: Those under which a string is no free text.
        shape: What must be checked on the text, or None.
        notices: What is not enforced.
    """

    def __init__(self, given: Schema, can_begin_key: Callable[[Schema], bool]) -> None:
        """`can_begin_key` says whether the grammar for an object's schema lets it have a key."""
        self._root = bundled(given)
        self._can_begin_key = can_begin_key
        self._keys: set[str] = set()
        self._unknown_formats: set[str] = set()
        self._has_checks = False
        # The patterns that the checks on the text would run, each with its path.
        self._checked_patterns: dict[str, str] = {}
        # The branches of `oneOf` that were narrowed: their names by their JSON, and the results.
        self._branch_names: dict[str, str] = {}
        self._branches: dict[str, Any] = {}

        self.schema = self._prepared(self._root, "#")
        if self._branches:
            self.schema[TARGETS] |= self._branches
        self.keys = sorted(self._keys)
        self.keys_of_fixed_strings = keys_of_fixed_strings(self._root)
        self.shape: ApplicableSchemas | None = None
        if self._has_checks:
            for pattern, path in self._checked_patterns.items():
                finds_or_refuses(pattern, "", path)  # a bad one must fail now, not in a reply
            self.shape = ApplicableSchemas([self.schema], self.schema)
        self.notices: list[Notice] = []
        if self._unknown_formats:
            names = listed(sorted(self._unknown_formats))
            message = f"The format {names} is not enforced. Give a pattern."
            self.notices.append(Notice("unknown_format", "response_format", message))

    def _prepared(self, given: Any, path: str) -> Any:
        """Returns a rewritten copy of one subschema and all below it."""
        if not isinstance(given, dict):
            return given
        if given.get("not") in ({}, True):
            return False
        schema = dict(paced(given.items(), 64))
        self._rewrite_one_of(schema, path)
        names = schema.pop("propertyNames", None)
        schema = with_children(schema, path, self._prepared)
        self._rewrite_string(schema)
        _rewrite_number(schema)
        self._rewrite_array(schema)
        if schema.get("minProperties", 0) > 1:  # a key that is there twice counts once
            schema[UNIQUE] = True
        if len(schema.get("properties", ())) - len(schema.get("required", ())) > MOST_TRACKED_KEYS:
            schema[UNIQUE] = True
        if names is not None:
            self._rewrite_property_names(schema, names, f"{path}/propertyNames")
        self._merge_exhausted_patterns(schema)
        self._keys.update(schema.get("properties", ()), schema.get("required", ()))
        if schema.keys() & {UNIQUE, CHECK, KEYS}:
            self._has_checks = True
        for pattern in (*schema.get(CHECK, ()), *schema.get("patternProperties", ())):
            self._checked_patterns.setdefault(pattern, path)
        return schema

    def _rewrite_one_of(self, schema: Schema, path: str) -> None:
        """Turns `oneOf` into `anyOf`, if its branches can be kept apart.

        Nested unions are flattened first. A value that fits just one of all their branches is
        valid.
        """
        if "oneOf" not in schema or "anyOf" in schema:
            return
        opened = alternatives({"oneOf": schema["oneOf"]}, self._root)
        possible = [branch for branch in opened if branch is not False]
        branches: list[Any] = [{} if branch is True else branch for branch in possible]
        narrowed = kept_apart(branches, schema, self._root)
        if not narrowed:
            return
        own_branches = schema.pop("oneOf")
        schema["anyOf"] = []
        for old, new in zip(branches, narrowed, strict=True):
            # A copy of what stands elsewhere may well hold itself, so it needs a reference.
            if "$ref" in old:
                is_copy = new is not old
                origin = path_of(old["$ref"])
            else:
                is_copy = old not in own_branches
                origin = path
            schema["anyOf"].append(self._reference_to_branch(new, origin) if is_copy else new)

    def _reference_to_branch(self, branch: Schema, origin: str) -> Schema:
        """Adds a branch to the `TARGETS`, once, and returns a reference to it."""
        key = json.dumps(branch)
        if key not in self._branch_names:
            name = f"{origin} (as branch {len(self._branch_names) + 1})"
            # It is entered before it is prepared, since it may hold itself.
            self._branch_names[key] = name
            self._branches[name] = None
            self._branches[name] = self._prepared(branch, name)
        return {"$ref": reference_to(self._branch_names[key])}

    def _rewrite_string(self, schema: Schema) -> None:
        """Drops an unknown format, and moves a pattern's assertions to a check on the text."""
        format_name = schema.get("format")
        if isinstance(format_name, str) and format_name not in _FORMATS:
            del schema["format"]
            if "pattern" not in schema and "enum" not in schema:
                self._unknown_formats.add(format_name)
        if pattern := schema.get("pattern"):
            loose = without_assertions(pattern)
            if loose != pattern:
                schema["pattern"] = loose
                schema[CHECK] = [loose, pattern]

    def _rewrite_array(self, schema: Schema) -> None:
        """Turns `uniqueItems` into a check on the text."""
        if schema.pop("uniqueItems", False):
            schema[UNIQUE] = True
            values = finite_values(schema.get("items"), self._root)
            if values is not None and "prefixItems" not in schema:
                # Without this limit, a comma after the last unused value would be a dead end.
                schema["maxItems"] = min(len(values), schema.get("maxItems", len(values)))

    def _rewrite_property_names(self, schema: Schema, given: Any, path: str) -> None:
        """Turns `propertyNames` into `patternProperties`, and what is left into a check on keys."""
        names = KeyNames(given, self._root, path)
        self._unknown_formats |= names.unknown_formats
        self._keys.update(names.values or ())
        if not names.patterns:
            return
        properties = {**schema.get("properties", {})}
        required = schema.get("required", ())
        for name in (*properties, *required):
            if not names.allows(name):
                properties[name] = False
        schema["properties"] = properties
        loose = without_assertions(names.patterns[0])
        if "patternProperties" in schema:
            loose = ""  # the grammar has no room for one more pattern
        else:
            others = schema.get("additionalProperties", True)
            for name in required:
                properties.setdefault(name, others)
            schema["patternProperties"] = {loose: others}
            schema["additionalProperties"] = False
        schema[UNIQUE] = True
        if names.patterns != [loose]:
            schema[KEYS] = {CHECK: [loose, *names.patterns]}
            self._checked_patterns |= dict.fromkeys(names.patterns, path)
        if names.values is not None and properties.keys() <= set(required):
            most = len(names.values)
            schema["maxProperties"] = min(most, schema.get("maxProperties", most))

    def _merge_exhausted_patterns(self, schema: Schema) -> None:
        """Merges a pattern into the listed properties, if no other key can match it.

        Otherwise the grammar would allow a comma after the last of them, and then no key.
        """
        properties = schema.get("properties", {})
        if not properties:
            return
        for pattern, child in list(schema.get("patternProperties", {}).items()):
            matched = []
            with suppress(RequestError):  # llguidance knows some syntax that we do not
                matched = [name for name in properties if finds(pattern, name)]
            if not matched:
                continue
            only_other_keys = {
                "type": "object",
                "properties": dict.fromkeys(matched, False),
                "additionalProperties": False,
                "patternProperties": {pattern: True},
            }
            if self._can_begin_key(only_other_keys):
                continue
            del schema["patternProperties"][pattern]
            for name in matched:
                if properties[name] != child:
                    properties[name] = {"allOf": [properties[name], child]}


def _rewrite_number(schema: Schema) -> None:
    """Gives a number bounds that llguidance holds to, and can write out.

    Above an exclusive 0 it would allow "0" and endless zeros. And a multiple needs bounds, since
    it cannot be ended after just any digit.
    """
    types = types_of(schema)
    is_integer = "integer" in types and "number" not in types
    limits = {}  # for each side's sign, its bounds times that sign, so that less is tighter
    for inclusive, sign in SIDES:
        exclusive = f"exclusive{inclusive.title()}"
        bound: Any = schema.get(exclusive, sign)
        excludes_zero = type(bound) is not bool and sign * bound <= 0  # draft 4 has a flag here
        if excludes_zero and not is_integer:
            # The nearest number inside the bound becomes an inclusive one.
            del schema[exclusive]
            nearest = bound - sign * max(math.ulp(bound), _SMALLEST)
            schema[inclusive] = sign * min(sign * nearest, sign * schema.get(inclusive, nearest))
        bounds = [schema[name] for name in (inclusive, exclusive) if name in schema]
        limits[sign] = [sign * bound for bound in bounds if type(bound) is not bool]
    for inclusive, sign in SIDES:
        is_missing = not limits[sign] and "multipleOf" in schema
        is_too_large = min(limits[sign], default=0) >= 2**63
        if is_missing or is_too_large:
            # The lower stand-in will do only if the bound on the other side is well short of it.
            fits_float = not is_integer and min(limits[-sign], default=0) > -_LARGEST_FLOAT / 2
            schema.pop(f"exclusive{inclusive.title()}", None)
            schema[inclusive] = sign * (_LARGEST_FLOAT if fits_float else _LARGEST_INTEGER)
