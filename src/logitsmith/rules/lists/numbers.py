"""What the numbers in a list mean. A count read as a multiplier would boost its phrase."""

import math
from typing import Any, NamedTuple

from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists.collector import BAN, Collector, ambiguous
from logitsmith.rules.lists.syntax import number_in
from logitsmith.rules.rule import MAX_BIAS, Rule, action_for_bias, check_value

MEANINGS = ("biases", "multipliers", "counts")
_UNLIKE_A_MULTIPLIER = 10
_DOUBT = "The numbers were read as %s. If not so, name the format: %s."


class Pair(NamedTuple):
    """An entry with its number."""

    place: str
    entry: Any  # a phrase or a token id
    number: Any  # None bans the entry


def add_pairs(collector: Collector, pairs: list[Pair], meaning: str) -> None:
    has_ids = meaning == "biases" or all(type(pair.entry) is int for pair in pairs)
    for place, entry, number in paced(pairs, 1024):
        effect = BAN
        if number is not None and meaning != "counts":
            is_bias = meaning == "biases"
            effect = bias(collector, place, number) if is_bias else _multiplier(place, number)
        if type(entry) is int and has_ids:
            collector.add(place, "ids", entry, effect)
        else:  # among phrases, 1984 is a title
            collector.add(place, "words", str(entry) if type(entry) is int else entry, effect)
        if number is None and meaning == "multipliers":
            collector.warn("Banned for want of a multiplier: {}.", entry)


def bias(collector: Collector, place: str, value: object) -> Rule:
    number = -math.inf if value is False else _checked(place, value)
    if number > MAX_BIAS:
        collector.warn("A bias above 100 was read as 100, the most: {}.", place)
    return Rule(**action_for_bias(min(number, float(MAX_BIAS))))


def guess_meaning(collector: Collector, pairs: list[Pair], *, usual: str) -> str:
    """Goes by the table in `docs/lists.md`. `usual` is what this kind of file mostly holds."""
    numbered = [pair for pair in pairs if pair.number is not None]
    if not numbered or any(pair.number is False for pair in numbered):
        return "biases"
    numbers = [_checked(place, number) for place, _, number in numbered]
    low, high = min(numbers), max(numbers)
    place, whole = numbered[numbers.index(high)].place, all(map(float.is_integer, numbers))
    are_ids = [type(pair.entry) is int for pair in numbered]
    if all(are_ids) and low >= 0 and high > MAX_BIAS:
        cause = f"{high:g} is no bias. If it is a token id, as in bad_words_ids, list the words"
        raise ambiguous(place, cause, "biases", "counts")
    if low >= 0 and whole and high > MAX_BIAS:
        return "counts"
    if low < 0 or any(are_ids):
        return "biases"
    if usual == "multipliers" and (high < 1 or (not whole and high < _UNLIKE_A_MULTIPLIER)):
        return usual
    if usual == "multipliers" and whole and low >= 1 and _UNLIKE_A_MULTIPLIER <= high < MAX_BIAS:
        collector.warn(_DOUBT % ("counts, which ban their phrases", "biases"))
        return "counts"
    if usual == "biases" and 1 < high <= MAX_BIAS:
        other = "counts" if whole else "multipliers"
        collector.warn(_DOUBT % ("biases, which make their phrases likelier", other))
        return usual
    cause = f"{high:g} could be a bias, a multiplier or a count, and the other numbers do not tell"
    raise ambiguous(place, cause, *MEANINGS)


def _multiplier(place: str, value: object) -> Rule:
    number = 0 if value is False else _checked(place, value)
    try:
        return Rule("scale", check_value("scale", number)) if number else BAN
    except RequestError:
        raise RequestError(f"{place}: {number:g} cannot be a multiplier. Correct it.") from None


def _checked(place: str, value: object) -> float:
    is_typed = isinstance(value, str) and "," not in value  # web forms save what was typed
    number = number_in(str(value)) if is_typed else value
    if isinstance(number, bool) or not isinstance(number, int | float) or number != number:
        raise RequestError(f"{place}: {quote(value)} is not a number. Correct it.")
    return float(max(-1e300, min(number, 1e300)))
