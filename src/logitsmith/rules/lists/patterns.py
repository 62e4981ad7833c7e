"""Recognises regular expressions in a list, and takes off what code has put around them."""

import re

from logitsmith.errors import quote
from logitsmith.rules.lists.collector import ambiguous
from logitsmith.rules.lists.syntax import SLASHED, ListEntry, unquoted

_REGEX_SYNTAX = re.compile(
    r"\(\?[a-z:=!<]|\\[bdswpDSW]|\[\^|\]?\{\d+,\d*\}|\.[*+](?!\*)|\][*+]|\(\w+\|"
    rf"|^`?{SLASHED}(?<!/)(?<!/,)`?$"
)
_STRING_IN_CODE = re.compile(r"""(?P<raw>r?)(?P<quote>["'])(?P<text>.*)(?P=quote)\s*,?""")


def are_regexes(entries: list[ListEntry], format: str | None, otherwise: str) -> bool:
    """Whether the entries are patterns: by the format that was named, or else by their looks.

    If some look so, but no more than half, the list is refused. The error then offers the format
    `otherwise` too.
    """
    if format:
        return format == "regexes"
    patterns = [entry for entry in entries if _REGEX_SYNTAX.search(entry.text)]
    if patterns and 2 * len(patterns) <= len(entries):
        cause = f"{quote(patterns[0].text)} looks like a pattern"
        raise ambiguous(patterns[0].place, cause, "regexes", otherwise)
    return bool(patterns)


def without_slashes(pattern: str, *, in_quotes: bool = True) -> str:
    """Rewrites JavaScript's /delve/i. In quotes it needs a flag, as "/usr/" may be meant so."""
    slashed = re.fullmatch(SLASHED, pattern)
    if not slashed:
        return pattern
    body, given_flags = slashed.groups()
    if in_quotes and not given_flags:
        return pattern
    flags = "".join(flag for flag in given_flags if flag in "ims")
    return f"(?{flags}){body}" if flags else body


def pattern_in_line(line: str, is_markdown: bool) -> str:
    """Returns a line's pattern without its quotes or slashes, or "" if the line has none."""
    if is_markdown and line.startswith("`"):
        line = unquoted(line)
    if line in ("[", "]"):  # around a list in code
        return ""
    string = _STRING_IN_CODE.fullmatch(line)
    if not string:
        return without_slashes(line, in_quotes=False)
    text = string["text"]
    # Doubled backslashes are the string's escapes only if all are. A lone one is the pattern's.
    has_lone_backslash = "\\" in text.replace("\\\\", "")
    if not string["raw"] and not has_lone_backslash:
        text = text.replace("\\\\", "\\")
    return without_slashes(text)
