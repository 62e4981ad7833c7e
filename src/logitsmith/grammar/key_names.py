"""Turns `propertyNames`, which llguidance lacks, into patterns."""

import re
from typing import Any

from logitsmith.errors import listed
from logitsmith.grammar.subschemas import (
    DAY,
    INVALID,
    REMARKS,
    Schema,
    alternatives,
    finds_or_refuses,
    finite_values,
    refusal,
    resolved,
    types_of,
)
from logitsmith.pacing import paced

_LEAP_YEAR = "[12][0-9](0[48]|[2468][048]|[13579][26])|(12|16|20|24|28)00"
_FORMATS = {
    "uuid": "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$",
    "date": f"^([12][0-9]{{3}}-({DAY})|({_LEAP_YEAR})-02-29)$",
}
_TYPES = {"pattern": str, "format": str, "minLength": int, "maxLength": int}  # of these keywords
_KEYWORDS = {"type", "enum", "const", *_TYPES, *REMARKS}
_ANY = r"[\s\S]"
_SPECIAL, _ESCAPED = r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>"


class KeyNames:
    """What `propertyNames` allows.

    Attributes:
        patterns: A key must match them all. The first is the one to give to the grammar.
        values: All the keys, if they are listed.
        unknown_formats: The formats that are not enforced.
    """

    def __init__(self, given: Any, root: Schema, path: str) -> None:
        self._root, self._path = root, path
        self.unknown_formats: set[str] = set()
        whole = resolved(given, root)
        own = {k: v for k, v in whole.items() if k not in ("allOf", "anyOf")} if whole else given
        parts = [own, *whole.get("allOf", ()), {"anyOf": whole.get("anyOf", [True])}]
        self.patterns = [pattern for part in parts for pattern in self._of_union(part)]
        self.patterns.sort(key=lambda pattern: pattern.startswith(f"^{_ANY}{{"))  # lengths go last
        self.values = next(filter(None, (finite_values(part, root) for part in parts)), None)
        if self.values is not None:
            self.values = [v for v in self.values if isinstance(v, str) and self.allows(v)]
            self.patterns = [_any_of(self.values)] if self.values else self.patterns

    def allows(self, key: str) -> bool:
        return all(finds_or_refuses(pattern, key, self._path) for pattern in self.patterns)

    def _of_union(self, schema: Any) -> list[str]:
        """Returns the patterns for a schema that may have branches."""
        branches = map(self._of_string, paced(alternatives(schema, self._root, ("anyOf",))))
        if not (options := [patterns for patterns in branches if patterns is not None]):
            cause = 'keys are strings, and it allows none. For numbers, use "pattern": "^[0-9]+$".'
            raise refusal(self._path, cause)
        if len(options) == 1 or not all(options):
            return min(options, key=len)
        if any(len(patterns) > 1 for patterns in options):
            cause = "a branch of anyOf limits keys in several ways. Give it one pattern."
            raise refusal(self._path, cause)
        return ["|".join(_anchored(pattern) for (pattern,) in options)]

    def _of_string(self, given: Any) -> list[str] | None:
        """Returns the patterns for a schema without branches, or None if no string fits it."""
        schema = resolved(given, self._root)
        if unknown := sorted(schema.keys() - _KEYWORDS):
            cause = f"{listed(unknown)} is not supported there. Use enum, pattern or lengths."
            raise refusal(self._path, cause)
        if any(type(schema[name]) is not _TYPES[name] for name in schema.keys() & _TYPES):
            raise refusal(self._path, INVALID)
        if given is False or "string" not in (types_of(schema) or ["string"]):
            return None
        patterns = [schema["pattern"]] if "pattern" in schema else []
        if (values := finite_values(schema, self._root)) is not None:
            if not (keys := [value for value in values if isinstance(value, str)]):
                return None
            patterns.insert(0, _any_of(keys))
        if not patterns and (name := schema.get("format")):
            patterns += [_FORMATS[name]] if name in _FORMATS else []
            self.unknown_formats.update(() if patterns else [name])
        if schema.keys() & {"minLength", "maxLength"}:
            least, most = schema.get("minLength", 0), schema.get("maxLength", "")
            patterns.append(f"^{_ANY}{{{least},{most}}}$")
        return patterns


def _any_of(keys: list[str]) -> str:
    return f"^({'|'.join(re.sub(_SPECIAL, _ESCAPED, key) for key in keys)})$"


def _anchored(pattern: str) -> str:
    """Returns an equal pattern with both anchors. llguidance wants them on all branches or none."""
    before = "" if pattern.startswith("^") else f"^{_ANY}*"
    after = "" if pattern.endswith("$") else f"{_ANY}*$"
    return f"{before}({pattern}){after}"
