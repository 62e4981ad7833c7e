"""Gathers a list's entries into rules."""

import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

from logitsmith.errors import RequestError, listed, quote
from logitsmith.matching import folding
from logitsmith.rules.rule import MAX_BIAS, Rule, check_value, is_ban, parse_selector


class Effect(NamedTuple):
    action: str = "ban"
    value: float | None = None

    @property
    def strength(self) -> float:
        if self.value is None:
            return math.inf
        return abs(math.log(self.value) if self.action == "scale" else self.value)


BAN = Effect()


class Collector:
    """`place` is where an entry stands in its file, such as "line 3"."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.whole_rules: list[Rule] = []  # from files that hold rules rather than entries
        self._entries: dict[tuple[str, Any], tuple[Effect, Any]] = {}
        self._clamped: list[str] = []

    def add(self, place: str, selector: str, entry: Any, effect: Effect = BAN) -> None:
        """A blank entry is skipped, and one that repeats keeps its strongest effect."""
        if isinstance(entry, str) and selector == "words":
            entry = entry.strip()
        if entry == "" or entry is None or not effect.strength:
            return
        try:
            (entry,) = parse_selector(selector, [entry])
        except RequestError as error:
            raise RequestError(f"{place}: {error}") from None
        folded = folding.fold(entry) if selector in ("words", "substrings") else ""
        key = selector, folded if folded.strip() else entry
        if key not in self._entries or effect.strength > self._entries[key][0].strength:
            self._entries[key] = effect, entry

    def bias(self, place: str, value: object) -> Effect:
        if value is False:
            return BAN
        number = checked_number(place, value)
        if is_ban(number):
            return BAN
        if number > MAX_BIAS:
            self._clamped.append(place)
        return Effect("add", min(number, float(MAX_BIAS)))

    def multiplier(self, place: str, value: object) -> Effect:
        number = checked_number(place, value)
        try:
            return Effect("scale", check_value("scale", number)) if number else BAN
        except RequestError:
            raise RequestError(f"{place}: {number:g} cannot be a multiplier. Correct it.") from None

    def phrases(self) -> list[str]:
        return [entry for (selector, _), (_, entry) in self._entries.items() if selector == "words"]

    def skip(self, place: str, text: str, reason: str) -> None:
        self.warnings.append(f"Skipped {place}, {quote(text)}, as {reason}.")

    def finish(self, origin: str) -> tuple[Rule, ...]:
        if self._clamped:
            self.warnings.append(f"Biases above 100 were read as 100: {listed(self._clamped)}.")
        groups: dict[Effect, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for (selector, _), (effect, entry) in self._entries.items():
            groups[effect][selector].append(entry)
        rules = [rule._replace(origin=origin) for rule in self.whole_rules]
        for effect, selectors in groups.items():
            fields: dict[str, Any] = {name: tuple(entries) for name, entries in selectors.items()}
            rules.append(Rule(effect.action, effect.value, **fields, origin=origin))
        return tuple(rules)


def checked_number(place: str, value: object) -> float:
    if isinstance(value, str) and re.fullmatch(r"\s*[-+]?[0-9]+(?:\.[0-9]+)?\s*", value):
        value = float(value)  # web forms save what was typed
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise RequestError(f"{place}: {quote(value)} is not a number. Correct it.")
    return float(max(-1e300, min(value, 1e300)))


def ambiguous(place: str, cause: str, *formats: str) -> RequestError:
    return RequestError(
        f"{place}: {cause}. Name the format: {' or '.join(formats)}.", code="ambiguous_list"
    )
