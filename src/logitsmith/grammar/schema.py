"""Rewrites a JSON schema into one that llguidance takes.

Whatever the rewritten schema allows, and its checks on the text accept, the original allows too.
A keyword that cannot be rewritten is left in place, for llguidance to refuse.
"""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from logitsmith.errors import Notice, RequestError, listed
from logitsmith.grammar.key_names import KeyNames
from logitsmith.grammar.one_of import kept_apart
from logitsmith.grammar.references import bundled
from logitsmith.grammar.subschemas import (
    CHECK,
    KEYS,
    SIDES,
    TARGETS,
    UNIQUE,
    Applicable,
    Schema,
    alternatives,
    finds,
    finds_or_refuses,
    finite_values,
    path_of,
    reference_to,
    types_of,
    with_children,
)
from logitsmith.matching.patterns import without_assertions
from logitsmith.pacing import paced

_FORMATS = {"date", "date-time", "duration", "time", "uuid"}  # those that llguidance enforces
_FORMATS |= {"email", "hostname", "ipv4", "ipv6", "uri"}
# These stand in for a bound that is missing, or that llguidance cannot write out.
_LARGEST_INTEGER, _LARGEST_FLOAT, _SMALLEST = 9 * 10**18, 9 * 10**15, 1e-15


class PreparedSchema:
    """A schema, ready to compile.

    Attributes:
        schema: What llguidance gets.
        keys: The names of its properties, sorted. Rules do not judge those.
        shape: What must be checked on the text, or None.
        notices: What is not enforced.
    """

    def __init__(self, given: Schema, can_begin_key: Callable[[Schema], bool]) -> None:
        """`can_begin_key` says whether the grammar for an object's schema lets it have a key."""
        self._root, self._can_begin_key = bundled(given), can_begin_key
        self._keys: set[str] = set()
        self._formats: set[str] = set()
        self._has_checks = False
        self._patterns: dict[str, str] = {}  # that the checks would run, each with its path
        self._branches: dict[str, tuple[str, Any]] = {}  # by their JSON: a name, and the result
        self.schema = self._prepared(self._root, "#")
        if self._branches:
            self.schema[TARGETS] |= dict(self._branches.values())
        for pattern, path in self._patterns.items() if self._has_checks else ():
            finds_or_refuses(pattern, "", path)
        self.keys = sorted(self._keys)
        self.shape = Applicable([self.schema], self.schema) if self._has_checks else None
        unknown = f"The format {listed(sorted(self._formats))} is not enforced. Give a pattern."
        self.notices = [Notice("unknown_format", "response_format", unknown)] * bool(self._formats)

    def _prepared(self, given: Any, path: str) -> Any:
        if not isinstance(given, dict):
            return given
        if given.get("not") in ({}, True):
            return False
        schema = dict(paced(given.items(), 64))
        self._one_of(schema, path)
        names = schema.pop("propertyNames", None)
        schema = with_children(schema, path, self._prepared)
        for rewrite in (self._string, _number, self._array):
            rewrite(schema)
        if schema.get("minProperties", 0) > 1:  # a key that is there twice counts once
            schema[UNIQUE] = True
        if names is not None:
            self._names(schema, names, f"{path}/propertyNames")
        self._overlaps(schema)
        self._keys.update(schema.get("properties", ()), schema.get("required", ()))
        self._has_checks |= bool(schema.keys() & {UNIQUE, CHECK, KEYS})
        for pattern in (*schema.get(CHECK, ()), *schema.get("patternProperties", ())):
            self._patterns.setdefault(pattern, path)
        return schema

    def _one_of(self, schema: Schema, path: str) -> None:
        """Turns `oneOf` into `anyOf`, if its branches can be kept apart.

        Nested unions are flattened first. A value that fits just one of all their branches is
        valid.
        """
        if "oneOf" not in schema or "anyOf" in schema:
            return
        opened = alternatives({"oneOf": schema["oneOf"]}, self._root)
        branches: list[Any] = [{} if one is True else one for one in opened if one is not False]
        if apart := kept_apart(branches, schema, self._root):
            own, schema["anyOf"] = schema.pop("oneOf"), []
            for old, new in zip(branches, apart, strict=True):
                # A copy of what stands elsewhere may well hold itself, so it needs a reference.
                is_copy = new is not old if "$ref" in old else old not in own
                near = path_of(old["$ref"]) if "$ref" in old else path
                schema["anyOf"].append(self._target(new, near) if is_copy else new)

    def _target(self, branch: Schema, near: str) -> Schema:
        """Adds a branch to the `TARGETS`, once, and returns a reference to it."""
        if (key := json.dumps(branch)) not in self._branches:
            path = f"{near} (as branch {len(self._branches) + 1})"
            self._branches[key] = path, None
            self._branches[key] = path, self._prepared(branch, path)
        return {"$ref": reference_to(self._branches[key][0])}

    def _string(self, schema: Schema) -> None:
        if isinstance(name := schema.get("format"), str) and name not in _FORMATS:
            del schema["format"]
            if "pattern" not in schema and "enum" not in schema:
                self._formats.add(name)
        if (pattern := schema.get("pattern")) and (loose := without_assertions(pattern)) != pattern:
            schema["pattern"], schema[CHECK] = loose, [loose, pattern]

    def _array(self, schema: Schema) -> None:
        if schema.pop("uniqueItems", False):
            schema[UNIQUE] = True
            values = finite_values(schema.get("items"), self._root)
            if values is not None and "prefixItems" not in schema:
                # Without this limit, a comma after the last unused value would be a dead end.
                schema["maxItems"] = min(len(values), schema.get("maxItems", len(values)))

    def _names(self, schema: Schema, given: Any, path: str) -> None:
        """Turns `propertyNames` into `patternProperties`, and what is left into a check on keys."""
        names = KeyNames(given, self._root, path)
        self._formats |= names.unknown_formats
        self._keys.update(names.values or ())
        if not (wanted := names.patterns):
            return
        own, required = {**schema.get("properties", {})}, schema.get("required", ())
        own |= {name: False for name in (*own, *required) if not names.allows(name)}
        schema["properties"], loose = own, without_assertions(wanted[0])
        if "patternProperties" in schema:
            loose = ""  # the grammar has no room for one more pattern
        else:
            others = schema.get("additionalProperties", True)
            own |= {name: others for name in required if name not in own}
            schema |= {"patternProperties": {loose: others}, "additionalProperties": False}
        schema[UNIQUE] = True
        if wanted != [loose]:
            schema[KEYS] = {CHECK: [loose, *wanted]}
            self._patterns |= dict.fromkeys(wanted, path)
        if names.values is not None and own.keys() <= {*required}:
            most = len(names.values)
            schema["maxProperties"] = min(most, schema.get("maxProperties", most))

    def _overlaps(self, schema: Schema) -> None:
        """Merges a pattern into the listed properties, if no other key can match it.

        Otherwise the grammar would allow a comma after the last of them, and then no key.
        """
        own = schema.get("properties", {})
        for pattern, child in [*schema.get("patternProperties", {}).items()] if own else ():
            matched = []
            with suppress(RequestError):  # llguidance knows some syntax that we do not
                matched = [name for name in own if finds(pattern, name)]
            if matched:
                others = {
                    "type": "object",
                    "properties": dict.fromkeys(matched, False),
                    "additionalProperties": False,
                }
                if not self._can_begin_key(others | {"patternProperties": {pattern: True}}):
                    del schema["patternProperties"][pattern]
                    own |= {n: {"allOf": [own[n], child]} for n in matched if own[n] != child}


def _number(schema: Schema) -> None:
    """Gives a number bounds that llguidance holds to, and can write out.

    Above an exclusive 0 it would allow "0" and endless zeros. And a multiple needs bounds, since
    it cannot be ended after just any digit.
    """
    is_integer = "integer" in types_of(schema) and "number" not in types_of(schema)
    limits = {}  # for each side's sign, its bounds times that sign, so that less is tighter
    for inclusive, sign in SIDES:
        exclusive = f"exclusive{inclusive.title()}"
        bound: Any = schema.get(exclusive, sign)
        if type(bound) is not bool and sign * bound <= 0 and not is_integer:
            bound = schema.pop(exclusive) - sign * max(math.ulp(bound), _SMALLEST)
            schema[inclusive] = sign * min(sign * bound, sign * schema.get(inclusive, bound))
        given = (schema[name] for name in (inclusive, exclusive) if name in schema)
        limits[sign] = [sign * bound for bound in given if type(bound) is not bool]
    for inclusive, sign in SIDES:
        if min(limits[sign], default=math.inf if "multipleOf" in schema else 0) >= 2**63:
            # A float holds every whole number only up to the lower stand-in.
            is_low = not is_integer and min(limits[-sign], default=0) > -_LARGEST_FLOAT / 2
            schema.pop(f"exclusive{inclusive.title()}", None)
            schema[inclusive] = sign * (_LARGEST_FLOAT if is_low else _LARGEST_INTEGER)
