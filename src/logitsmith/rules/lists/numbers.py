"""What the numbers in a list mean. A count read as a multiplier would boost its phrase."""

import re

from logitsmith.errors import quote
from logitsmith.rules.lists.collector import Collector, ambiguous, as_number
from logitsmith.rules.lists.syntax import BLANK, ListEntry
from logitsmith.rules.values import MAX_BIAS

MEANINGS = ("biases", "multipliers", "counts")
_DOUBT = "The numbers were read as %s. If not so, name the format: %s."


def meaning_of(
    collector: Collector, entries: list[ListEntry], named: str | None, usual: str
) -> str:
    """Returns what the entries' values mean, by the table in `docs/rules/list-formats.md`.

    Args:
        collector: Takes the warning if there is a doubt.
        entries: Those of the whole list.
        named: What the user or a header says that they mean, if anything.
        usual: What this kind of file mostly holds.
    """
    if named in (*MEANINGS, "replacements"):
        return str(named)
    places: dict[float, str] = {}  # where each number first stands
    for entry in reversed(entries):
        number = as_number(entry.value)
        if number is not None:
            places[number] = entry.place
    if not places or min(places) < 0 or any(entry.value is False for entry in entries):
        return "biases"
    low = min(places)
    high = max(places)
    are_whole = all(map(float.is_integer, places))
    are_ids = [type(entry.text) is int for entry in entries]
    if all(are_ids) and high > MAX_BIAS:
        cause = f"{high:g} is no bias. If it is a token id, as in bad_words_ids, list the words"
        raise ambiguous(places[high], cause, "biases", "counts")
    if are_whole and high > MAX_BIAS:
        return "counts"
    if any(are_ids):
        return "biases"
    if usual == "multipliers" and (high < 1 or (not are_whole and high < 10)):
        return usual
    if usual == "multipliers" and are_whole and low >= 1 and 10 <= high < MAX_BIAS:
        collector.warn(_DOUBT % ("counts, which ban their phrases", "biases"))
        return "counts"
    if usual == "biases" and 1 < high <= MAX_BIAS:
        other = "counts" if are_whole else "multipliers"
        collector.warn(_DOUBT % ("biases, which make their phrases likelier", other))
        return usual
    cause = f"{high:g} could be a bias, a multiplier or a count, and the other numbers do not tell"
    raise ambiguous(places[high], cause, *MEANINGS)


def check_boosts(collector: Collector, entries: list[ListEntry], name: str, is_known: bool) -> None:
    """Questions positive numbers under a header such as `penalty`, where they are hardly boosts.

    `name` is their column's name, and `is_known` says whether that names them as biases.
    """
    nonzero = [entry for entry in entries if entry.value is not BLANK and entry.value]
    boosts = [entry for entry in nonzero if entry.value > 0]
    if boosts and name and not re.search("(?i)value|weight|boost|bias", name):
        if is_known or boosts == nonzero:
            cause = f"as biases, the numbers under {quote(name)} would make phrases likelier"
            raise ambiguous(boosts[0].place, cause, "counts (to ban them)", "biases")
        collector.warn("The positive numbers under {} were read as boosts.", name)
