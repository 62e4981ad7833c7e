"""Counts the matches that each rule acts on."""

from collections import Counter

from logitsmith.api.parts import Part
from logitsmith.api.replies import RuleMatches
from logitsmith.checking.match import RuleLabel
from logitsmith.decoding.events import MatchEvent, Observer
from logitsmith.rules.compiled.text_rules import label_of
from logitsmith.rules.rule_set import RuleSet


class Tally(Observer):
    """Watches one reply under some rules. A subclass may keep more of each match, in `add`."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self._counts = Counter[tuple[RuleLabel, Part]]()

    def on_match(self, event: MatchEvent) -> None:
        if event.stays:
            return
        part = event.part or "answer"
        if label := label_of(self._rules.in_part(part), event.entry, event.text):
            self.add(label, part, event)

    def add(self, label: RuleLabel, part: Part, event: MatchEvent) -> None:
        """Counts a match that a rule has acted on."""
        self._counts[label, part] += 1

    def matches(self) -> list[RuleMatches]:
        """Returns the counts, as a `Reply` has them."""
        counts = self._counts.items()
        return [RuleMatches(rule.name, rule.action, part, count) for (rule, part), count in counts]
