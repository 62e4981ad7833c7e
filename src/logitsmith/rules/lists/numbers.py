"""What the numbers in a list mean. A count read as a multiplier would boost its phrase."""

from typing import Any, NamedTuple

from logitsmith.errors import quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import BAN, Collector, ambiguous, checked_number
from logitsmith.rules.rule import MAX_BIAS

MEANINGS = ("biases", "multipliers", "counts")
_UNLIKE_A_MULTIPLIER = 10


class Pair(NamedTuple):
    """An entry with its number."""

    place: str
    entry: Any  # a phrase or a token id
    number: Any  # None bans the entry


def add_pairs(collector: Collector, pairs: list[Pair], meaning: str) -> None:
    has_ids = meaning == "biases" or all(type(pair.entry) is int for pair in pairs)
    for place, entry, number in paced(pairs, 1024):
        effect = BAN
        if number is None and meaning == "multipliers":
            collector.warnings.append(f"{place}: {quote(entry)} has no multiplier, and is banned.")
        if number is not None and meaning != "counts":
            read = collector.bias if meaning == "biases" else collector.multiplier
            effect = read(place, number)
        if type(entry) is int and has_ids:
            collector.add(place, "ids", entry, effect)
        else:  # among phrases, 1984 is a title
            collector.add(place, "words", str(entry) if type(entry) is int else entry, effect)


def guess_meaning(collector: Collector, pairs: list[Pair], *, usual: str) -> str:
    """Goes by the table in `docs/lists.md`. `usual` is what this kind of file mostly holds."""
    numbered = [pair for pair in pairs if pair.number is not None]
    if not numbered or any(pair.number is False for pair in numbered):
        return "biases"
    numbers = [checked_number(place, number) for place, _, number in numbered]
    low, high = min(numbers), max(numbers)
    whole = all(number.is_integer() for number in numbers)
    are_ids = all(type(pair.entry) is int for pair in numbered)
    if are_ids and low >= 0 and high > MAX_BIAS:
        cause = f"{high:g} is no bias. If it is a token id, as in bad_words_ids, list the words"
        raise ambiguous(numbered[numbers.index(high)].place, cause, "biases", "counts")
    if low < 0 or are_ids:
        return "biases"
    if whole and high > MAX_BIAS:
        if all(str(pair.entry)[-1:].isdigit() for pair in numbered):  # July 4, 1776
            raise ambiguous(numbered[0].place, "this could be one phrase", "lines", "counts")
        return "counts"
    if any(type(pair.entry) is int for pair in numbered):
        return "biases"
    if usual == "multipliers" and (high < 1 or (not whole and high < _UNLIKE_A_MULTIPLIER)):
        return usual
    if usual == "multipliers" and whole and low >= 1 and _UNLIKE_A_MULTIPLIER <= high < MAX_BIAS:
        collector.warnings.append(_doubt("counts, which ban their phrases", "biases"))
        return "counts"
    if usual == "biases" and 1 < high <= MAX_BIAS:
        other = "counts" if whole else "multipliers"
        collector.warnings.append(_doubt("biases, which make their phrases likelier", other))
        return usual
    cause = f"{high:g} could be a bias, a multiplier or a count, and the other numbers do not tell"
    raise ambiguous(numbered[numbers.index(high)].place, cause, *MEANINGS)


def _doubt(reading: str, other: str) -> str:
    return f"The numbers were read as {reading}. If not so, name the format: {other}."
