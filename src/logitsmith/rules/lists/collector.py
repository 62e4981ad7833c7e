"""Makes rules of a list's entries. Every format ends here."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from logitsmith.api.parts import Scope
from logitsmith.errors import RequestError, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.syntax import BLANK, ListEntry, number_in
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.selectors.table import SELECTORS
from logitsmith.rules.values import MAX_BIAS, check_text, check_value, is_ban
from logitsmith.text import folding

_BAN = Rule("ban")  # here, a rule without selectors stands for what is done to an entry
# The formats in which each entry should have a value, and what a warning calls it.
_NEEDED_VALUES = {"multipliers": "a multiplier", "replacements": "a preferred word"}
# Such as "use, employ", "(omit)" or a dash for a cell that is left empty.
_CHOICE_OR_NOTE = r"(?i)\w ?[,;/|] ?\w|\w or \w|\(.*\)|^(?:[-–—]|n/a|none|omit|delete|remove)$"


class _Kept(NamedTuple):
    """An entry as it was written, and what is done to it."""

    action: Rule
    text: Any


class Collector:
    """The entries and warnings of one file."""

    def __init__(self) -> None:
        self.whole_rules: list[Rule] = []  # from files that hold rules rather than entries
        self.scope: Scope = ()  # for the rules that have none of their own
        self.is_skipped = False  # whether a warning says why the file gives no rules
        # By selector, whether the entry is exact, and its text, which is otherwise folded.
        self._entries: dict[tuple[str, bool, Any], _Kept] = {}
        self._warnings: dict[str, list[object]] = defaultdict(list)

    def add(
        self,
        format: str,
        entries: Iterable[ListEntry],
        selector: str = "words",
        *,
        exact: bool = False,
    ) -> str:
        """Adds entries whose values mean what they do in this format, and returns the format."""
        for place, text, value in paced(entries, 1024):
            if isinstance(text, str) and selector == "words":
                text = text.strip()
            if text in ("", None):
                continue
            try:
                action = self._action(format, text, value)
                if exact:
                    action = action._replace(exact=True)
                if action.shift:  # a bias of 0 or a multiplier of 1 does nothing
                    self._keep_strongest("ids" if type(text) is int else selector, text, action)
            except RequestError as error:
                raise RequestError(f"{place}: {error}") from None
        return format

    def texts(self, selector: str) -> list[str]:
        """Returns the entries so far that have this selector."""
        return [kept.text for (kind, _, _), kept in self._entries.items() if kind == selector]

    def lowered(self) -> list[str]:
        """Returns the texts so far that are banned or made less likely, in any letter case."""
        return [
            kept.text
            for (selector, is_exact, _), kept in self._entries.items()
            if selector in ("words", "substrings", "pieces")
            and not is_exact
            and kept.action.shift < 0
            and not kept.action.writes()
        ]

    def skip_file(self, message: str, *subjects: object) -> None:
        """Warns that the file gives no rules, and why."""
        self.is_skipped = True
        self.warn(message, *subjects)

    def warn(self, message: str, *subjects: object) -> None:
        """Adds a warning. Each message is given once, with all its subjects in place of `{}`.

        A message with `{}` is not given at all if it has no subjects.
        """
        if subjects or "{}" not in message:
            self._warnings[message] += subjects

    def warnings(self) -> list[str]:
        warnings = []
        for message, subjects in self._warnings.items():
            distinct = dict.fromkeys(subjects)
            warnings.append(message.format(listed(distinct, 5)))
        return warnings

    def rules(self, origin: str) -> tuple[Rule, ...]:
        """Returns one rule for each action and value."""
        groups: dict[Rule, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for (selector, _, _), kept in self._entries.items():
            groups[kept.action][selector].append(kept.text)
        rules = [rule._replace(origin=origin) for rule in self.whole_rules]
        for action, selectors in groups.items():
            fields: dict[str, Any] = {name: tuple(texts) for name, texts in selectors.items()}
            rules.append(action._replace(**fields, origin=origin))
        return tuple(RuleSet(rules).with_scope(self.scope).named_after(origin))

    def _action(self, format: str, text: Any, value: Any) -> Rule:
        """Returns what is done to an entry that has this value in this format."""
        if value is BLANK or (format == "replacements" and value in ("", None)):
            if format in _NEEDED_VALUES:
                self.warn(f"Banned for want of {_NEEDED_VALUES[format]}: {{}}.", text)
            return _BAN
        if format in ("replacements", "vale", "codespell"):
            checked = check_text("replace", value)
            if format == "replacements" and re.search(_CHOICE_OR_NOTE, checked):
                self.warn("Written as it stands, though it seems a choice or a note: {}.", value)
            return Rule("replace", value)
        if value is False or format == "counts":
            return _BAN
        number = as_number(value)
        if number is None:
            raise RequestError(f"{quote(value)} is not a number. Correct it.")
        if format == "multipliers":
            if number < 0:
                raise RequestError(f"{number:g} cannot be a multiplier. Write 0 to ban, or more.")
            return Rule("scale", check_value("scale", number)) if number else _BAN
        if number > MAX_BIAS:
            self.warn("A bias above 100 was read as 100, the most: {}.", text)
        return _BAN if is_ban(number) else Rule("add", min(number, float(MAX_BIAS)))

    def _keep_strongest(self, selector: str, text: Any, action: Rule) -> None:
        """Adds an entry. Of several with the same folded text, the strongest action wins."""
        (text,) = SELECTORS[selector].parse([text])
        is_folded = selector in ("words", "substrings") and not action.exact
        folded = folding.fold(text) if is_folded else ""
        key = (selector, action.exact, folded if folded.strip() else text)
        kept = self._entries.get(key)
        if kept is None or abs(action.shift) > abs(kept.action.shift):
            self._entries[key] = _Kept(action, text)
        elif kept.action != action and (kept.action.writes() or action.writes()):
            self.warn("Of the rows that differ on {}, the first was taken.", text)


def as_number(value: Any) -> float | None:
    """Returns a value as a finite float, if it is a number or what a web form saves for one."""
    number: Any = number_in(value) if isinstance(value, str) and "," not in value else value
    if type(number) not in (int, float):
        return None
    if isinstance(number, float) and math.isnan(number):
        return None
    return float(max(-1e300, min(number, 1e300)))


def ambiguous(place: str, cause: str, *formats: str) -> RequestError:
    """Returns the refusal of a file that could be in any of these formats."""
    message = f"{place}: {cause}. Name the format: {' or '.join(formats)}."
    return RequestError(message, code="ambiguous_list")
