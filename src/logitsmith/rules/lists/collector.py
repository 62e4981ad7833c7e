"""Gathers a list's entries into rules."""

import math
import re
from collections import defaultdict
from typing import Any

from logitsmith.errors import RequestError, listed, quote
from logitsmith.matching import folding
from logitsmith.rules.rule import MAX_BIAS, Rule, action_for_bias, check_value, parse_selector

Line = tuple[str, str]  # its place in the file, such as "line 3", and its text

_QUOTED = re.compile(r"""(["'`])([^`]+)\1|“(.+)”|‘(.+)’|„(.+)“|«\s?(.+?)\s?»|\*\*(.+)\*\*""")
BAN = Rule("ban")  # here, a rule without selectors stands for what is done to an entry


class Collector:
    """The entries and warnings of one file."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.whole_rules: list[Rule] = []  # from files that hold rules rather than entries
        self.is_saved_file = False
        self._entries: dict[tuple[str, Any], tuple[Rule, Any]] = {}

    def add(self, place: str, selector: str, entry: Any, action: Rule = BAN) -> None:
        """A blank entry is skipped, and one that repeats keeps its strongest action."""
        if isinstance(entry, str) and selector == "words":
            entry = entry.strip()
        if entry == "" or entry is None or not action.shift:
            return
        try:
            (entry,) = parse_selector(selector, [entry])
        except RequestError as error:
            raise RequestError(f"{place}: {error}") from None
        folded = folding.fold(entry) if selector in ("words", "substrings") else ""
        key = selector, folded if folded.strip() else entry
        if key not in self._entries or abs(action.shift) > abs(self._entries[key][0].shift):
            self._entries[key] = action, entry

    def bias(self, place: str, value: object) -> Rule:
        number = -math.inf if value is False else checked_number(place, value)
        if number > MAX_BIAS:
            self.warnings.append(f"{place}: a bias of {number:g} was read as 100, the most.")
        return Rule(**action_for_bias(min(number, float(MAX_BIAS))))

    def multiplier(self, place: str, value: object) -> Rule:
        number = checked_number(place, value)
        try:
            return Rule("scale", check_value("scale", number)) if number else BAN
        except RequestError:
            raise RequestError(f"{place}: {number:g} cannot be a multiplier. Correct it.") from None

    def texts(self, selector: str) -> list[str]:
        return [entry for (kind, _), (_, entry) in self._entries.items() if kind == selector]

    def skip(self, place: str, text: str, reason: str) -> None:
        self.warnings.append(f"Skipped {place}, {quote(text)}, as {reason}.")

    def may_be_title(self, *texts: str) -> None:
        self.warnings.append(
            f"Kept as entries: {listed(texts, 3)}. Put # before one that is a title."
        )

    def finish(self, origin: str) -> tuple[Rule, ...]:
        """Returns one rule for each action and value."""
        if len(self.warnings) > 20:
            self.warnings[20:] = [f"There are {len(self.warnings) - 20:,} more warnings."]
        groups: dict[Rule, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for (selector, _), (action, entry) in self._entries.items():
            groups[action][selector].append(entry)
        rules = [rule._replace(origin=origin) for rule in self.whole_rules]
        for action, selectors in groups.items():
            fields: dict[str, Any] = {name: tuple(entries) for name, entries in selectors.items()}
            rules.append(Rule(action.action, action.value, **fields, origin=origin))
        return tuple(rules)


def numbered(text: str) -> list[Line]:
    """Returns the lines that are not blank."""
    return [
        (f"line {n}", line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()
    ]


def unquoted(cell: str) -> str:
    """Takes off the quotes of a spreadsheet, a word processor, code or Markdown."""
    quoted = _QUOTED.fullmatch(cell)
    return quoted[quoted.lastindex or 0].replace('""', '"') if quoted else cell


def as_id(text: str) -> int | str:
    return int(text) if re.fullmatch(r"\s*[0-9]{1,18}\s*", text) else text


def checked_number(place: str, value: object) -> float:
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?[0-9]+(?:\.[0-9]+)?\s*", value):
        value = float(value)  # web forms save what was typed
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise RequestError(f"{place}: {quote(value)} is not a number. Correct it.")
    return float(max(-1e300, min(value, 1e300)))


def ambiguous(place: str, cause: str, *formats: str) -> RequestError:
    """Returns the refusal of a file that could be in any of these formats."""
    return RequestError(
        f"{place}: {cause}. Name the format: {' or '.join(formats)}.", code="ambiguous_list"
    )
