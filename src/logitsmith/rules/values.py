"""The values that actions take: a bias, a factor, a logit or a text."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

from logitsmith.errors import RequestError, quote
from logitsmith.text import characters

MAX_BIAS = 100
LONGEST_TEXT = 2000  # characters, of a value or a phrase


class _Range(NamedTuple):
    low: float
    high: float
    description: str


_RANGES = {
    "add": _Range(-MAX_BIAS, MAX_BIAS, "a number from -100 to 100"),
    "scale": _Range(math.ulp(0), math.exp(MAX_BIAS), "a number above 0 (to forbid, use ban)"),
    "set": _Range(-1e6, 1e6, "a number from -1e6 to 1e6"),
}


def action_for_bias(bias: float) -> dict[str, Any]:
    """Returns the fields of a rule for a bias as other tools mean it, where -100 is a ban."""
    return {"action": "ban"} if is_ban(bias) else {"action": "add", "value": bias}


def is_ban(bias: float) -> bool:
    """Whether a bias stands for a ban."""
    return bias <= -MAX_BIAS


def check_value(action: str, value: object) -> float:
    """Returns the value as a float, or raises if the action cannot take it."""
    low, high, description = _RANGES[action]
    is_number = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if is_number and low <= value <= high:  # type: ignore[operator]
        return float(value)  # type: ignore[arg-type]
    raise RequestError(f"the value of {action} must be {description}, not {quote(value)}.")


def check_value_or_function(action: str, value: object) -> object:
    """Does as `check_value`, but lets a function pass. Its results are checked as they come."""
    return hashable(value) if callable(value) else check_value(action, value)


def check_text(action: str, value: object) -> str:
    """Returns the value of a replace or a halt, or raises if it cannot be written."""
    if not isinstance(value, str) or characters.NOT_TEXT.search(value):
        raise RequestError(f'the value of {action} is a text, perhaps "", not {quote(value)}.')
    if len(value) > LONGEST_TEXT:
        raise RequestError(
            f"its value has {len(value):,} characters, and the most is {LONGEST_TEXT:,}. "
            "Shorten it."
        )
    return value


def check_no_value(action: str, value: object) -> None:
    if value is not None:
        raise RequestError(f"{action} takes no value. For a bias, use add or scale.")


def hashable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Rules are the keys of caches. A `partial` can be hashed whatever it wraps."""
    return function if isinstance(function, Hashable) else partial(function)
