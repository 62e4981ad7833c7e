"""Reads gitleaks' configuration, in TOML, as a ban on the secrets that its rules describe."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from logitsmith.checking.detectors.signature import Signature
from logitsmith.checking.finders.patterns import syntax_of
from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors.signatures import parse_signature

Table = dict[str, Any]

_TABLE_HEAD = re.compile(r"(?m)^[ \t]*(?:\[\[[ \t]*rules[ \t]*\]\]|\[extend\])[ \t]*(?:#.*)?$")
# gitleaks reads its keys in any case, so here they are all in lower case.
_RULE_KEYS = {"id", "regex", "secretgroup", "entropy", "keywords", "allowlist", "allowlists"}
_UNUSED_RULE_KEYS = {"description", "tags"}
_FILE_KEYS = {"rules", "allowlist", "allowlists", "extend", "title", "description", "minversion"}
_TARGETS = {
    "": "unless_value",
    "secret": "unless_value",
    "match": "unless_match",
    "line": "unless_line",
}
_NO_WORD_EDGE = r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))"
# Most of gitleaks' own rules end so, which suits code. In a reply, a key also ends its sentence.
_END_IN_CODE = r"""(?:[\x60'"\s;]|\\[nr]|$)"""
_END_IN_REPLY = r"""(?:[\x60'"\s;<|]|\\[nr]|[.,:!?)\]}*>]{0,4}(?:[\s"]|$))"""
_EXTENDS = (
    "[extend] was not followed, so only this file's own rules apply. Give the other file as a list "
    'too, or for common secrets add "detect": ["secret"].'
)


def is_gitleaks(text: str, name: str, format: str | None) -> bool:
    if format is not None:
        return format == "gitleaks"
    return name.lower().endswith(".toml") or bool(_TABLE_HEAD.search(text))


def read_gitleaks(collector: Collector, text: str) -> str:
    """Adds one rule, and a warning for each thing that it cannot honour."""
    try:
        document = _table(tomllib.loads(text), "the file")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RequestError(f"this is not valid TOML ({error}). Correct it.") from None
    if not document.keys() & {"rules", "extend"}:
        raise RequestError("it is TOML, but has no [[rules]] as gitleaks' files do.")
    if "extend" in document:
        collector.warn(_EXTENDS)
    collector.warn("These keys were not read: {}.", *sorted(document.keys() - _FILE_KEYS))
    shared = _allowlists_in(document)
    signatures = []
    for rule in paced(_tables(document.get("rules", []), "rules")):
        if signature := _signature_for(collector, rule, shared):
            signatures.append(signature)
    if signatures:
        collector.whole_rules.append(Rule("ban", selections=(("detect", tuple(signatures)),)))
    return "gitleaks"


def _signature_for(collector: Collector, rule: Table, shared: list[Table]) -> Signature | None:
    name = rule.get("id") or rule.get("description")
    if not isinstance(name, str):
        raise RequestError(f"a rule has no id: {quote(rule)}. Give it one.")
    if rule.get("path"):
        collector.warn("Skipped, as they are for files with certain names: {}.", name)
        return None
    if rule.get("skipreport"):
        collector.warn("Skipped, as they are only parts of other rules: {}.", name)
        return None
    if not rule.get("regex"):
        collector.warn("Skipped, as they have no regex: {}.", name)
        return None
    unread = rule.keys() - _RULE_KEYS - _UNUSED_RULE_KEYS - {"path", "skipreport"}
    for key in sorted(unread):
        collector.warn(f"The key {_as_text(key)} was not read, so these match more: {{}}.", name)
    fields = {
        "name": name,
        "pattern": _for_replies(rule["regex"]),
        "group": rule.get("secretgroup", 0),
        "entropy": rule.get("entropy", 0),
        "keywords": rule.get("keywords", []),
    }
    targeted = (one for one in shared if name in (one.get("targetrules") or [name]))
    for allowlist in [*_allowlists_in(rule), *targeted]:
        for field, entries in _exceptions_in(collector, allowlist, name):
            fields[field] = [*fields.get(field, []), *entries]
    try:
        return parse_signature(fields)
    except RequestError as error:
        collector.warn(f"Skipped {{}}: {_escaped(str(error))}", name)
        return None


def _for_replies(pattern: object) -> object:
    r"""Spells out \B, which cannot be matched in a growing text, and widens a key's end."""
    if not isinstance(pattern, str):
        return pattern
    pattern = pattern.replace(_END_IN_CODE, _END_IN_REPLY)
    if r"\B" not in pattern:
        return pattern
    return "".join(_NO_WORD_EDGE if part == r"\B" else part for part in syntax_of(pattern))


def _exceptions_in(collector: Collector, allowlist: Table, name: str) -> Iterator[tuple[str, Any]]:
    """Yields a signature's fields for an allowlist. A reply has no path and no commit."""
    given = [key for key in ("regexes", "stopwords", "paths", "commits") if allowlist.get(key)]
    is_about_files = "paths" in given or "commits" in given
    if is_about_files:
        collector.warn("Paths and commits in allowlists spare nothing, since a reply has none.")
    if str(allowlist.get("condition", "")).upper() in ("AND", "&&") and len(given) > 1:
        if not is_about_files:
            collector.warn("An allowlist with the condition AND spares nothing in: {}.", name)
        return
    target = allowlist.get("regextarget", "")
    if not isinstance(target, str) or target not in _TARGETS:
        raise RequestError(f"regexTarget is secret, match or line, not {quote(target)}.")
    for key, field in (("regexes", _TARGETS[target]), ("stopwords", "stopwords")):
        entries = allowlist.get(key, [])
        if not isinstance(entries, list):
            raise RequestError(f"an allowlist's {key} must be a list, not {quote(entries)}.")
        yield field, entries


def _allowlists_in(table: Table) -> list[Table]:
    """Older files have one under `allowlist`."""
    older = [_table(table["allowlist"], "allowlist")] if "allowlist" in table else []
    allowlists = older + _tables(table.get("allowlists", []), "allowlists")
    if not all(isinstance(one.get("targetrules", []), list) for one in allowlists):
        raise RequestError("targetRules must be a list of ids.")
    return allowlists


def _tables(given: object, name: str) -> list[Table]:
    if not isinstance(given, list):
        raise RequestError(f"write each of its {name} under [[{name}]].")
    return [_table(one, name) for one in given]


def _table(given: object, name: str) -> Table:
    if not isinstance(given, dict):
        raise RequestError(f"{name} must hold tables, not {quote(given)}.")
    return {key.lower(): value for key, value in given.items()}


def _as_text(name: str) -> str:
    return _escaped(quote(name))


def _escaped(text: str) -> str:
    """A warning's message is a format string."""
    return text.replace("{", "{{").replace("}", "}}")
