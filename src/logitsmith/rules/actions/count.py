"""`count`: the answer, or each of its blocks, has so many units or matches."""

import math
from functools import partial
from typing import Any

from logitsmith.checking.goals.bounds import Bounds
from logitsmith.checking.goals.goal import GoalFactory
from logitsmith.checking.goals.matches import MatchCount
from logitsmith.checking.goals.units import UnitCount
from logitsmith.errors import RequestError, listed, quote
from logitsmith.rules.actions.action import Action, GoalKind, Matchers, entry_of
from logitsmith.rules.actions.require import debt_of
from logitsmith.rules.options import Option, one_of
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors.table import has_tests, selectors_of
from logitsmith.text.outline import BLOCKS, UNITS
from logitsmith.vocab.table import is_id

_HIGHEST = 10_000_000
# What a block can have several of.
_WITHIN = {
    "sentence": ("characters", "words"),
    "line": ("characters", "words", "sentences"),
    "paragraph": ("characters", "words", "sentences", "lines", "bullets"),
}


def _parse_bound(name: str, given: Any) -> int:
    if not (is_id(given) and 0 <= given <= _HIGHEST):
        raise RequestError(f"{name} is a whole number from 0 to {_HIGHEST:,}, not {quote(given)}.")
    return int(given)


_NUMBER = {"type": "integer", "minimum": 0, "maximum": _HIGHEST}
_OPTIONS = (
    one_of("unit", UNITS),
    one_of("per", BLOCKS),
    Option("min", partial(_parse_bound, "min"), _NUMBER),
    Option("max", partial(_parse_bound, "max"), _NUMBER),
)


def bounds_of(rule: Rule) -> Bounds:
    """Returns what a `count` rule says."""
    entries = [str(entry) for one in selectors_of(rule) for entry in rule.entries(one.name)]
    counted = rule.option("unit") or f"of {listed(entries, 3)}"
    least = rule.option("min", 0)
    most = rule.option("max", math.inf)
    bounds = Bounds(counted, least, most, rule.option("per"), entry_of(rule, ""))
    if least == most:
        text = bounds.phrase("exactly", least)
    elif most == math.inf:
        text = bounds.phrase("at least", least)
    else:
        text = bounds.phrase(f"{least:,} to" if least else "at most", most)
    return bounds._replace(entry=entry_of(rule, text))


def _check(rule: Rule) -> None:
    unit = rule.option("unit")
    per = rule.option("per")
    least = rule.option("min")
    most = rule.option("max")
    if bool(unit) == bool(selectors_of(rule)):
        raise RequestError(
            f"count takes either a unit ({', '.join(UNITS)}) or a selector such as words."
        )
    if least is None and most is None:
        raise RequestError("count needs a min, a max or both.")
    if most is not None and (least or 0) > most:
        message = f"its min of {least:,} is above its max of {most:,}. Change one."
        raise RequestError(message, code="conflicting_rules")
    if most == 0 and unit and unit != "bullets":
        raise RequestError(f"an answer with no {unit} would be empty. Raise max.")
    if unit and per and unit not in _WITHIN[per]:
        raise RequestError(f"a {per} has no {unit} to count. Count {listed(_WITHIN[per], 5)}.")
    if has_tests(rule):
        raise RequestError(
            "count cannot wait for a Detector's test. Use a regex or a built-in one."
        )


def _compile(rule: Rule, matchers: Matchers) -> GoalFactory:
    bounds = bounds_of(rule)
    if unit := rule.option("unit"):
        return partial(UnitCount, unit, bounds)
    return partial(MatchCount, debt_of(rule, matchers, is_owed=bounds.least > 0), bounds)


def _note(rule: Rule) -> str:
    note = f"The answer has {bounds_of(rule).entry.text}."
    if rule.option("max") is None:
        return note
    if not rule.option("unit"):
        return f"{note} A match beyond that is banned."
    if per := rule.option("per"):
        return f"{note} A longer {per} is ended early, or drawn again."
    return f"{note} A longer one ends after the last whole sentence that fits."


COUNT = Action(
    "count",
    "counts",
    kinds=(),
    selectors=("words", "substrings", "regex", "chars", "classes", "detect"),
    options=_OPTIONS,
    check=_check,
    goal=GoalKind(
        _compile,
        export_loss="A bias cannot count.",
        why_unmaskable="a processor cannot hold text back to keep to a count. Leave the rule out",
        note=_note,
        needs_free_text=lambda rule: bool(rule.option("unit") or rule.option("per")),
    ),
)
