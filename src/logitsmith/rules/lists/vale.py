"""The rule files of Vale, a linter for prose. They are read as Vale 3.13 reads them."""

import re
from typing import Any, NamedTuple

import regex

from logitsmith.checking.finders.patterns import (
    compile_pattern,
    pattern_for,
    syntax_of,
    without_assertions,
)
from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.syntax import BAR, BLANK, ListEntry
from logitsmith.rules.lists.vale_patterns import (
    BLOCK_MARKS,
    Unit,
    outside_of,
    past_marks,
    translated,
)
from logitsmith.rules.values import LONGEST_TEXT
from logitsmith.text.typography import typeset_in

_OTHER_KINDS = re.compile(
    "capitalization|conditional|consistency|metric|occurrence|readability|repetition|script"
    "|sequence|spelling"
)
_KNOWN_KEY = re.compile(
    "action|append|capitalize|description|exceptions|extends|ignorecase|level|limit|link|message"
    "|name|nonword|pos|raw|scope|swap|tokens|vocab"
)
_TRUE = ("true", "yes", "on", "y", "t", "1")
_PLAIN_PHRASE = re.compile(r"\w(?:[\w' -]*\w)?")
# The first placeholder of a message shows the value. Here it stands as a sentence of its own.
_SHOWS_ADVICE = re.compile(r"(?:^|[.!?] +)%(?:\[1\])?s(?! [a-z])")
# A sentence, a text with brackets or quotes, or an order to the writer.
_ADVICE = re.compile(
    r""" .* [a-z]\w+[.!?]$|\(.*\)|["“`].+["”`]"""
    r"|(?i:^(?:avoid|omit|use|remove|delete) (?:this|it|the|using)\b)"
    r"|(?i:^re(?:phrase|word)\b| instead$)"
)
_PATTERN_AS_VALUE = re.compile(r"\\[a-zA-Z.]|\w\[\w+\]|\[\w+\]\w|\(\?|\.[*+]|\w\?\w")


class _Scope(NamedTuple):
    """What a rule searches at a time, and the kinds of block that it leaves out."""

    unit: Unit
    left_out: list[str]


class _Matching(NamedTuple):
    """How a rule looks for each of its tokens."""

    scope: _Scope
    ignores_case: bool
    has_edges: bool
    before: str  # `raw` is joined to each token: here, or with `append` after it
    after: str
    exceptions: list[str]


def is_vale_rule(document: Any) -> bool:
    """Whether a YAML document is a rule of Vale's. Other tools have the key `extends` too."""
    kind = document.get("extends") if isinstance(document, dict) else None
    if not isinstance(kind, str):
        return False
    return kind in ("existence", "substitution") or bool(_OTHER_KINDS.fullmatch(kind))


def read_vale(collector: Collector, document: dict[str, Any]) -> str:
    """Reads an `existence` or a `substitution` rule, and skips any other with a warning."""
    rule = {key.lower(): value for key, value in document.items()}
    if _OTHER_KINDS.fullmatch(document["extends"]):
        collector.skip_file(
            "The rule was skipped: it extends {}, and only existence and substitution can be read.",
            rule["extends"],
        )
        return "vale"
    selectors = _texts(rule, "scope") or ["text"]
    scope = _read_scope(collector, selectors)
    if scope is None:
        collector.skip_file(
            "The rule was skipped: no rule here can keep to its scope, {}. To apply it to all "
            "prose, take its scope out.",
            *selectors,
        )
        return "vale"
    collector.scope = ("answer",) if scope.unit == "file" else ("prose",)
    unknown = [key for key in rule if not _KNOWN_KEY.fullmatch(key)]
    collector.warn("These keys were not read: {}.", *unknown)
    matching = _matching_of(rule, scope)
    if rule["extends"] == "existence":
        tokens = [token for token in _texts(rule, "tokens") if token.strip()]
        for token in paced(tokens or [""]):
            _add_token(collector, matching, token, BLANK, accepted=[])
        return "vale"
    for token, value in paced(_swaps(rule.get("swap"))):
        written = _value_to_write(collector, rule, token, value)
        _add_token(collector, matching, token, written, _accepted_forms(token, value, matching))
    return "vale"


def _texts(rule: dict[str, Any], key: str) -> list[str]:
    """Returns a key's list of texts. Vale takes a single text as a list of one."""
    given = rule.get(key) or []
    texts = given if isinstance(given, list) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise RequestError(f"its {key} must be a list of texts. Put each in quotes.")
    return texts


def _is_set(rule: dict[str, Any], key: str) -> bool:
    value = rule.get(key)
    return isinstance(value, str) and value.lower() in _TRUE


def _read_scope(collector: Collector, selectors: list[str]) -> _Scope | None:
    """Reads a scope that takes in paragraphs, or returns None. Any of its selectors may apply."""
    names = [re.sub(r"\.(?:md|txt)$", "", selector.strip()) for selector in selectors]
    if "raw" in names:
        return _Scope("file", left_out=[])
    if "text" in names:
        return _Scope("block", left_out=[])
    if "paragraph" in names or "sentence" in names:
        unread = [name for name in names if name not in ("paragraph", "sentence", *BLOCK_MARKS)]
        collector.warn("These parts of its scope were not read: {}.", *unread)
        left_out = [block for block in BLOCK_MARKS if block not in names]
        return _Scope("block" if "paragraph" in names else "sentence", left_out)
    negated = {part.strip() for part in names[0].split("&")} - {"text", "~code"}
    left_out = [block for block in BLOCK_MARKS if f"~{block}" in negated]
    if len(names) == 1 and len(left_out) == len(negated):
        return _Scope("block", left_out)
    return None


def _matching_of(rule: dict[str, Any], scope: _Scope) -> _Matching:
    raw = ""
    has_tokens = True
    if rule["extends"] == "existence":
        raw = "".join(_texts(rule, "raw")).replace("%%", "%")  # Vale uses it as a format string
        has_tokens = bool(_texts(rule, "tokens"))
    # Vale turns multi-line mode on where its tokens begin.
    appends = _is_set(rule, "append")
    raw = translated(raw, scope.unit, is_multiline=appends)
    return _Matching(
        scope=scope,
        ignores_case=_is_set(rule, "ignorecase"),
        has_edges=has_tokens and not _is_set(rule, "nonword"),
        before="" if appends else raw,
        after=raw if appends else "",
        exceptions=[text for text in _texts(rule, "exceptions") if text],
    )


def _swaps(swap: Any) -> list[tuple[str, str]]:
    """Reads `swap`, which is a mapping from tokens to their values, or a list of such."""
    mappings = swap if isinstance(swap, list) else [swap]
    if not all(isinstance(mapping, dict) for mapping in mappings):
        raise RequestError('its swap must have lines such as "utilise: use". Correct it.')
    swaps = {}
    for mapping in mappings:
        swaps.update(mapping)
    for token, value in swaps.items():
        if not isinstance(value, str):
            raise RequestError(f"swap, key {quote(token)}: the value is no text. Put it in quotes.")
        if len(value) > LONGEST_TEXT:
            raise RequestError(f"swap, key {quote(token)}: the value is too long. Shorten it.")
    return list(swaps.items())


def _choices(value: str) -> list[str]:
    return [choice.replace(r"\|", "|") for choice in re.split(BAR, value) if choice]


def _value_to_write(collector: Collector, rule: dict[str, Any], token: str, value: str) -> Any:
    """Returns the text to write for a token, or `BLANK` if its value is none and it is banned."""
    first, *others = _choices(value) or [""]
    action = rule.get("action")
    vale_writes_it = isinstance(action, dict) and action.get("name") == "replace"
    shows_advice = not vale_writes_it and _SHOWS_ADVICE.search("".join(_texts(rule, "message")))
    if re.search(r"\$\d", first) and "(" in syntax_of(token):
        collector.warn("Banned, since a value cannot refer to a group: {}.", token)
        return BLANK
    if shows_advice or _ADVICE.search(first) or _PATTERN_AS_VALUE.search(value):
        collector.warn("Banned, since the value is advice or a pattern, not a word: {}.", token)
        return BLANK
    if not first:
        collector.warn("Deleted, for want of a preferred word: {}.", token)
    if others:
        collector.warn("The first of the choices in {} is always written.", value)
    if re.search(r"\w(?:,| or) \w", first):
        collector.warn("Written as it stands, though it seems a choice or a note: {}.", first)
    return first


def _accepted_forms(token: str, value: str, matching: _Matching) -> list[str]:
    """Returns patterns for the token's matches that are already its value, which Vale lets be."""
    if _PATTERN_AS_VALUE.search(value):
        return [value]
    choices = _choices(value)
    if _PLAIN_PHRASE.fullmatch(token) and token.lower() not in map(str.lower, choices):
        return []
    flags = "(?i)" if matching.ignores_case else ""
    try:
        pattern = compile_pattern(flags + without_assertions(token))
        matched = [choice for choice in choices if pattern.fullmatch(choice, timeout=0.1)]
    except (RequestError, TimeoutError):  # the token is checked again as it is added
        return []
    return [regex.escape(choice, literal_spaces=True) for choice in matched]


def _add_token(
    collector: Collector, matching: _Matching, token: str, value: Any, accepted: list[str]
) -> None:
    """Adds a token as a phrase if that means the same, and otherwise as a pattern."""
    place = f"token {quote(token)}"
    # A rule about marks and spaces has to tell the plain ones from the typeset ones.
    is_exact = not matching.has_edges or (value is not BLANK and bool(typeset_in(value)))
    is_plain = _PLAIN_PHRASE.fullmatch(token) and not (matching.before or matching.after)
    if is_plain and not any(_may_overlap(token, text) for text in matching.exceptions):
        matching = matching._replace(exceptions=[])
    has_guards = matching.exceptions or accepted or matching.scope.left_out
    if is_plain and matching.ignores_case and not is_exact and not has_guards:
        collector.add("vale", [ListEntry(place, token, value)])
        return
    if not (token or matching.before or matching.after):
        return
    pattern = _pattern_of(token, matching, accepted)
    try:
        if matching.scope.unit != "file":
            pattern = past_marks(pattern)
        pattern_for(pattern)
    except RequestError as error:
        cause = str(error).replace(quote(pattern), "it").replace("{", "{{").replace("}", "}}")
        collector.warn(f"Skipped {{}}: {cause}", token or "raw")
        return
    collector.add("vale", [ListEntry(place, pattern, value)], "regex", exact=is_exact)


def _may_overlap(phrase: str, exception: str) -> bool:
    """Whether an exception could bear on a phrase: it is a pattern, or they share a word."""
    if not _PLAIN_PHRASE.fullmatch(exception):
        return True
    words = set(re.findall(r"\w+", phrase.lower()))
    return not words.isdisjoint(re.findall(r"\w+", exception.lower()))


def _pattern_of(token: str, matching: _Matching, accepted: list[str]) -> str:
    """Returns the whole pattern for one token."""
    body = translated(token, matching.scope.unit, is_multiline=True)
    if accepted:
        forms = f"(?-i:{'|'.join(accepted)})"
        if _PLAIN_PHRASE.fullmatch(token):
            body = f"(?!{forms}){body}"
        else:  # a longer match may begin with an accepted form, or end with one
            body = f"(?!{forms})(?:{body})|(?:{body})(?<!{forms})"
    edge = r"\b" if matching.has_edges else ""
    bounded = f"{edge}(?:{body}){edge}" if token else ""
    pattern = matching.before + bounded + matching.after
    if matching.scope.left_out:
        pattern = f"(?:{pattern}){outside_of(matching.scope.left_out)}"
    if matching.exceptions:
        spared = rf"\b(?-i:{'|'.join(matching.exceptions)})\b"
        pattern = f"(?!{spared})(?:{pattern})(?<!{spared})"
    return f"(?i){pattern}" if matching.ignores_case else pattern
