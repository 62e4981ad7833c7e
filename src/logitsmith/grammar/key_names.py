"""Turns `propertyNames`, which llguidance lacks, into patterns."""

import re
from typing import Any

from logitsmith.errors import listed
from logitsmith.grammar.subschemas import (
    ANNOTATIONS,
    DAY,
    INVALID,
    Schema,
    alternatives,
    finite_values,
    refusal,
    resolved,
    types_of,
)
from logitsmith.grammar.text_checks import finds_or_refuses
from logitsmith.pacing import paced

_LEAP_YEAR = "[12][0-9](0[48]|[2468][048]|[13579][26])|(12|16|20|24|28)00"
_FORMATS = {
    "uuid": "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$",
    "date": f"^([12][0-9]{{3}}-({DAY})|({_LEAP_YEAR})-02-29)$",
}
_KEYWORD_TYPES = {"pattern": str, "format": str, "minLength": int, "maxLength": int}
_KEYWORDS = {"type", "enum", "const", *_KEYWORD_TYPES, *ANNOTATIONS}
_ANY = r"[\s\S]"
_SPECIAL_CHARACTER = r"[\\^$.|?*+()\[\]{}]"


class KeyNames:
    """What `propertyNames` allows.

    Attributes:
        patterns: A key must match them all. The first is the one to give to the grammar.
        values: All the keys, if they are listed.
        unknown_formats: The formats that are not enforced.
    """

    def __init__(self, given: Any, root: Schema, path: str) -> None:
        self._root = root
        self._path = path
        self.unknown_formats: set[str] = set()
        parts = _conjuncts(given, root)
        self.patterns = [pattern for part in parts for pattern in self._of_union(part)]
        self.patterns.sort(key=_is_length_pattern)  # those go last
        self.values: list[str] | None = None
        for part in parts:
            values = finite_values(part, root)
            if values:
                self.values = [key for key in values if isinstance(key, str) and self.allows(key)]
                break
        if self.values:
            self.patterns = [_any_of(self.values)]

    def allows(self, key: str) -> bool:
        return all(finds_or_refuses(pattern, key, self._path) for pattern in self.patterns)

    def _of_union(self, schema: Any) -> list[str]:
        """Returns the patterns for a schema that may have branches."""
        options = []
        for branch in paced(alternatives(schema, self._root, ("anyOf",))):
            patterns = self._of_string(branch)
            if patterns is not None:
                options.append(patterns)
        if not options:
            cause = 'keys are strings, and it allows none. For numbers, use "pattern": "^[0-9]+$".'
            raise refusal(self._path, cause)
        if len(options) == 1:
            return options[0]
        if not all(options):  # one branch allows every key
            return []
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
        for keyword, expected in _KEYWORD_TYPES.items():
            if keyword in schema and type(schema[keyword]) is not expected:
                raise refusal(self._path, INVALID)
        if given is False or "string" not in (types_of(schema) or ["string"]):
            return None
        patterns = [schema["pattern"]] if "pattern" in schema else []
        values = finite_values(schema, self._root)
        if values is not None:
            keys = [value for value in values if isinstance(value, str)]
            if not keys:
                return None
            patterns.insert(0, _any_of(keys))
        format_name = schema.get("format")
        if format_name and not patterns:
            if format_name in _FORMATS:
                patterns.append(_FORMATS[format_name])
            else:
                self.unknown_formats.add(format_name)
        if schema.keys() & {"minLength", "maxLength"}:
            least = schema.get("minLength", 0)
            most = schema.get("maxLength", "")
            patterns.append(f"^{_ANY}{{{least},{most}}}$")
        return patterns


def _conjuncts(given: Any, root: Schema) -> list[Any]:
    """Splits a schema into parts that must all hold: its own keywords, `allOf` and `anyOf`."""
    whole = resolved(given, root)
    own = given
    if whole:
        own = {name: value for name, value in whole.items() if name not in ("allOf", "anyOf")}
    return [own, *whole.get("allOf", ()), {"anyOf": whole.get("anyOf", [True])}]


def _is_length_pattern(pattern: str) -> bool:
    return pattern.startswith(f"^{_ANY}{{")


def _any_of(keys: list[str]) -> str:
    """Returns a pattern that matches just these keys."""
    escaped = [re.sub(_SPECIAL_CHARACTER, r"\\\g<0>", key) for key in keys]
    return f"^({'|'.join(escaped)})$"


def _anchored(pattern: str) -> str:
    """Returns an equal pattern with both anchors. llguidance wants them on all branches or none."""
    before = "" if pattern.startswith("^") else f"^{_ANY}*"
    after = "" if pattern.endswith("$") else f"{_ANY}*$"
    return f"{before}({pattern}){after}"
