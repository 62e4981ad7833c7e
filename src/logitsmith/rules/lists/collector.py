"""Gathers a list's entries into rules."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from logitsmith.errors import RequestError, listed
from logitsmith.matching import folding
from logitsmith.matching.sections import Part
from logitsmith.pacing import paced
from logitsmith.rules.rule import Rule, parse_selector
from logitsmith.rules.rule_set import RuleSet

BAN = Rule("ban")  # here, a rule without selectors stands for what is done to an entry


class Collector:
    """The entries and warnings of one file."""

    def __init__(self) -> None:
        self.whole_rules: list[Rule] = []  # from files that hold rules rather than entries
        self.is_saved_file = False
        self.scope: tuple[Part, ...] = ()  # for the rules that have none of their own
        self._entries: dict[tuple[str, Any], tuple[Rule, Any]] = {}
        self._warnings: dict[str, list[object]] = defaultdict(list)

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
        elif (kept := self._entries[key][0]) != action and (kept.writes() or action.writes()):
            self.warn("Of the rows that differ on {}, the first was taken.", entry)

    def add_all(self, selector: str, entries: Iterable[tuple[str, Any]]) -> None:
        for place, entry in paced(entries, 1 if selector == "regex" else 1024):
            self.add(place, selector, entry)

    def texts(self, selector: str) -> list[str]:
        return [entry for (kind, _), (_, entry) in self._entries.items() if kind == selector]

    def warn(self, message: str, *subjects: object) -> None:
        """Each message is given once, with its subjects at `{}`, or not at all if it lacks them."""
        if subjects or "{}" not in message:
            self._warnings[message] += subjects

    def warnings(self) -> list[str]:
        return [
            message.format(listed(dict.fromkeys(subjects), 5))
            for message, subjects in self._warnings.items()
        ]

    def rules(self, origin: str) -> tuple[Rule, ...]:
        """Returns one rule for each action and value."""
        groups: dict[Rule, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for (selector, _), (action, entry) in self._entries.items():
            groups[action][selector].append(entry)
        rules = [rule._replace(origin=origin) for rule in self.whole_rules]
        for action, selectors in groups.items():
            fields: dict[str, Any] = {name: tuple(entries) for name, entries in selectors.items()}
            rules.append(Rule(action.action, action.value, **fields, origin=origin))
        return tuple(RuleSet(rules).with_scope(self.scope))


def ambiguous(place: str, cause: str, *formats: str) -> RequestError:
    """Returns the refusal of a file that could be in any of these formats."""
    return RequestError(
        f"{place}: {cause}. Name the format: {' or '.join(formats)}.", code="ambiguous_list"
    )
