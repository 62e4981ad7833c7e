"""Rewrites a JSON schema into one that llguidance takes.

Whatever the rewritten schema allows, and its checks on the text accept, the original allows too.
A keyword that cannot be rewritten is left in place, for llguidance to refuse.
"""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from logitsmith.errors import Notice, listed
from logitsmith.grammar.one_of import kept_apart
from logitsmith.grammar.subschemas import (
    CHECK,
    KEYS,
    REMARKS,
    UNIQUE,
    Applicable,
    Schema,
    finds,
    finite_values,
    resolved,
    with_children,
)
from logitsmith.matching.patterns import without_assertions
from logitsmith.pacing import paced

_FORMATS = {"date", "date-time", "duration", "time", "uuid"}  # those that llguidance enforces
_FORMATS |= {"email", "hostname", "ipv4", "ipv6", "uri"}
_KEY_FORMATS = {
    "uuid": "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$",
    "date": "^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])$",
}
_KEY_KEYWORDS = {"type", "enum", "const", "pattern", "minLength", "maxLength", "format", *REMARKS}
_DROPPED = {UNIQUE, CHECK, KEYS, "discriminator"}  # beside the last, a reference cannot recur
_SPECIAL, _ESCAPED = r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>"
_LARGEST = 10**15  # stands in for a bound that llguidance cannot write out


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
        self._root, self._can_begin_key = given, can_begin_key
        self._keys: set[str] = set()
        self._formats: set[str] = set()
        self._has_checks = False
        self._may_move_branches = "/oneOf/" not in json.dumps(given)  # as a reference would say
        self._branches: dict[str, tuple[str, Any]] = {}  # by their JSON: a name, and the result
        self.schema = self._prepared(given)
        if self._branches:
            self.schema["$defs"] = self.schema.get("$defs", {}) | dict(self._branches.values())
        self.keys = sorted(self._keys)
        self.shape = Applicable([self.schema], self.schema) if self._has_checks else None
        unknown = f"The format {listed(sorted(self._formats))} is not enforced. Give a pattern."
        self.notices = [Notice("unknown_format", "response_format", unknown)] * bool(self._formats)

    def _prepared(self, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        schema = {k: v for k, v in paced(given.items(), 64) if k not in _DROPPED}
        if schema.get("not") in ({}, True):
            return False
        may_rewrite = "oneOf" in schema and "anyOf" not in schema and self._may_move_branches
        if may_rewrite and (apart := kept_apart(schema["oneOf"], schema, self._root)):
            pairs = zip(schema.pop("oneOf"), apart, strict=True)
            schema["anyOf"] = [self._defined(new) if "$ref" in old else new for old, new in pairs]
        schema = with_children(schema, "", lambda child, _: self._prepared(child))
        for rewrite in (self._string, _number, self._array, self._names, self._overlaps):
            rewrite(schema)
        self._keys.update(schema.get("properties", ()), schema.get("required", ()))
        self._has_checks |= bool(schema.keys() & {UNIQUE, CHECK, KEYS})
        return schema

    def _defined(self, branch: Schema) -> Schema:
        """Returns a reference to a branch. One that was narrowed may well hold itself."""
        if "$ref" in branch:
            return branch
        if (key := json.dumps(branch)) not in self._branches:
            name = f"x-logitsmith-branch-{len(self._branches)}"
            self._branches[key] = name, None
            self._branches[key] = name, self._prepared(branch)
        return {"$ref": f"#/$defs/{self._branches[key][0]}"}

    def _string(self, schema: Schema) -> None:
        if isinstance(name := schema.get("format"), str) and name not in _FORMATS:
            del schema["format"]
            if "pattern" not in schema and "enum" not in schema:
                self._formats.add(name)
        if (pattern := schema.get("pattern")) and (loose := without_assertions(pattern)) != pattern:
            finds(pattern, "")  # refuses one that is not valid
            schema["pattern"], schema[CHECK] = loose, [loose, pattern]

    def _array(self, schema: Schema) -> None:
        if schema.pop("uniqueItems", False):
            schema[UNIQUE] = True
            values = finite_values(schema.get("items"), self._root)
            if values is not None and "prefixItems" not in schema:
                # Or after the last of them, a comma would be a dead end.
                schema["maxItems"] = min(len(values), schema.get("maxItems", len(values)))

    def _names(self, schema: Schema) -> None:
        """Turns `propertyNames` into `patternProperties`."""
        if schema.get("minProperties", 0) > 1:  # a key that is there twice counts once
            schema[UNIQUE] = True
        names = resolved(schema.get("propertyNames"), self._root)
        if not isinstance(schema.get("propertyNames"), dict) or names.keys() - _KEY_KEYWORDS:
            return
        wanted = [names["pattern"]] if "pattern" in names else []
        if (values := finite_values(names, self._root)) is not None:
            self._keys.update(values := [value for value in values if isinstance(value, str)])
            wanted.insert(0, f"^({'|'.join(re.sub(_SPECIAL, _ESCAPED, v) for v in values)})$")
        if not wanted and (name := names.get("format")):
            wanted += [_KEY_FORMATS[name]] if name in _KEY_FORMATS else []
            self._formats.update(() if wanted else [name])
        if names.keys() & {"minLength", "maxLength"}:
            wanted.append(rf"^[\s\S]{{{names.get('minLength', 0)},{names.get('maxLength', '')}}}$")
        if wanted and "patternProperties" in schema:
            return
        del schema["propertyNames"]
        if not wanted:
            return
        own = {
            n: s if all(finds(p, n) for p in wanted) else False
            for n, s in schema.get("properties", {}).items()
        }
        others, loose = schema.get("additionalProperties", True), without_assertions(wanted[0])
        own |= {
            name: others
            for name in schema.get("required", ())
            if name not in own and all(finds(p, name) for p in wanted)
        }
        schema |= {"properties": own, "additionalProperties": False, UNIQUE: True}
        schema["patternProperties"] = {loose: others}
        if wanted != [loose]:
            schema[KEYS] = {CHECK: [loose, *wanted]}
        if values is not None and own.keys() <= {*schema.get("required", ())}:
            schema["maxProperties"] = min(len(values), schema.get("maxProperties", len(values)))

    def _overlaps(self, schema: Schema) -> None:
        """Drops a pattern that only listed properties match, or a comma would be a dead end."""
        own = schema.get("properties", {})
        for pattern, child in [*schema.get("patternProperties", {}).items()] if own else ():
            if matched := [name for name in own if finds(pattern, name)]:
                others = {
                    "type": "object",
                    "properties": dict.fromkeys(matched, False),
                    "additionalProperties": False,
                }
                if not self._can_begin_key(others | {"patternProperties": {pattern: True}}):
                    del schema["patternProperties"][pattern]
                    own |= {
                        name: own[name] if own[name] == child else {"allOf": [own[name], child]}
                        for name in matched
                    }


def _number(schema: Schema) -> None:
    """Gives a number bounds that llguidance holds to, and can write out.

    Above an exclusive 0 it would allow "0" and endless zeros. And a multiple needs bounds, since
    it cannot be ended after just any digit.
    """
    for side, sign in (("inimum", -1), ("aximum", 1)):
        inclusive, exclusive = f"m{side}", f"exclusiveM{side}"
        bound: Any = schema.get(exclusive, sign)
        if type(bound) is not bool and sign * bound <= 0 and schema.get("type") != "integer":
            bound = schema.pop(exclusive) - sign * max(math.ulp(bound), 1 / _LARGEST)
            schema[inclusive] = sign * min(sign * bound, sign * schema.get(inclusive, bound))
        bounds = [sign * schema[name] for name in (inclusive, exclusive) if name in schema]
        if min(bounds, default=math.inf if "multipleOf" in schema else 0) > 2**63:
            schema.pop(exclusive, None)
            schema[inclusive] = sign * _LARGEST
