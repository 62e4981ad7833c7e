"""Makes rules of a list's entries. Every format ends here."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from logitsmith.errors import RequestError, listed, quote
from logitsmith.matching import folding
from logitsmith.matching.sections import Part
from logitsmith.pacing import paced
from logitsmith.rules.lists.syntax import BLANK, Entry, number_in
from logitsmith.rules.rule import MAX_BIAS, Rule, check_text, check_value, is_ban, parse_selector
from logitsmith.rules.rule_set import RuleSet

_BAN = Rule("ban")  # here, a rule without selectors stands for what is done to an entry
_VALUES = {"multipliers": "a multiplier", "replacements": "a preferred word"}
# Such as "use, employ", "(omit)" or a dash for a cell that is left empty.
_NO_PLAIN_TEXT = r"(?i)\w ?[,;/|] ?\w|\w or \w|\(.*\)|^(?:[-–—]|n/a|none|omit|delete|remove)$"


class Collector:
    """The entries and warnings of one file."""

    def __init__(self) -> None:
        self.whole_rules: list[Rule] = []  # from files that hold rules rather than entries
        self.scope: tuple[Part, ...] = ()  # for the rules that have none of their own
        self._entries: dict[tuple[str, Any], tuple[Rule, Any]] = {}  # by selector and folded text
        self._warnings: dict[str, list[object]] = defaultdict(list)

    def add(self, format: str, entries: Iterable[Entry], selector: str = "words") -> str:
        """Adds entries whose values mean what they do in this format, and returns the format."""
        for place, text, value in paced(entries, 1024):
            text = text.strip() if isinstance(text, str) and selector == "words" else text
            try:
                if text not in ("", None) and (action := self._action(format, text, value)).shift:
                    self._keep_strongest("ids" if type(text) is int else selector, text, action)
            except RequestError as error:
                raise RequestError(f"{place}: {error}") from None
        return format

    def texts(self, selector: str) -> list[str]:
        return [text for (kind, _), (_, text) in self._entries.items() if kind == selector]

    def warn(self, message: str, *subjects: object) -> None:
        """Each message is given once, with its subjects at `{}`, or not at all if it lacks them."""
        if subjects or "{}" not in message:
            self._warnings[message] += subjects

    def warnings(self) -> list[str]:
        return [text.format(listed(dict.fromkeys(of), 5)) for text, of in self._warnings.items()]

    def rules(self, origin: str) -> tuple[Rule, ...]:
        """Returns one rule for each action and value."""
        groups: dict[Rule, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for (selector, _), (action, text) in self._entries.items():
            groups[action][selector].append(text)
        rules = [rule._replace(origin=origin) for rule in self.whole_rules]
        for action, selectors in groups.items():
            fields: dict[str, Any] = {name: tuple(texts) for name, texts in selectors.items()}
            rules.append(Rule(action.action, action.value, **fields, origin=origin))
        return tuple(RuleSet(rules).with_scope(self.scope))

    def _action(self, format: str, text: Any, value: Any) -> Rule:
        if format == "replacements" and value in ("", None):
            value = BLANK
        if value is BLANK and format in _VALUES:
            self.warn(f"Banned for want of {_VALUES[format]}: {{}}.", text)
        elif value is not BLANK and format in ("replacements", "vale"):
            if re.search(_NO_PLAIN_TEXT, check_text("replace", value)) and format != "vale":
                self.warn("Written as it stands, though it seems a choice or a note: {}.", value)
            return Rule("replace", value)
        if value is BLANK or value is False or format == "counts":
            return _BAN
        if (number := as_number(value)) is None:
            raise RequestError(f"{quote(value)} is not a number. Correct it.")
        if format == "multipliers" and number < 0:
            raise RequestError(f"{number:g} cannot be a multiplier. Write 0 to ban, or more.")
        if format == "multipliers":
            return Rule("scale", check_value("scale", number)) if number else _BAN
        if number > MAX_BIAS:
            self.warn("A bias above 100 was read as 100, the most: {}.", text)
        return _BAN if is_ban(number) else Rule("add", min(number, float(MAX_BIAS)))

    def _keep_strongest(self, selector: str, text: Any, action: Rule) -> None:
        (text,) = parse_selector(selector, [text])
        folded = folding.fold(text) if selector in ("words", "substrings") else ""
        key = selector, folded if folded.strip() else text
        if key not in self._entries or abs(action.shift) > abs(self._entries[key][0].shift):
            self._entries[key] = action, text
        elif (kept := self._entries[key][0]) != action and (kept.writes() or action.writes()):
            self.warn("Of the rows that differ on {}, the first was taken.", text)


def as_number(value: Any) -> float | None:
    """Returns a value as a finite float, if it is a number or what a web form saves for one."""
    number: Any = number_in(value) if isinstance(value, str) and "," not in value else value
    if type(number) not in (int, float) or number != number:
        return None
    return float(max(-1e300, min(number, 1e300)))


def ambiguous(place: str, cause: str, *formats: str) -> RequestError:
    """Returns the refusal of a file that could be in any of these formats."""
    message = f"{place}: {cause}. Name the format: {' or '.join(formats)}."
    return RequestError(message, code="ambiguous_list")
