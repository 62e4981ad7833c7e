"""`Detector` and `Span`: a detector that a user writes in Python."""

import inspect
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, get_args

from logitsmith.checking.detectors.table import RECOGNIZERS
from logitsmith.checking.detectors.units import Unit
from logitsmith.checking.finders.patterns import pattern_for
from logitsmith.errors import RequestError, quote, suggestion

REGISTERED: dict[str, "Detector"] = {}

_NAME = re.compile(r"\w[\w.-]{0,63}")


@dataclass(frozen=True, slots=True)
class Span:
    """What a detector's test is asked about.

    Attributes:
        text: The unit, or the pattern's match.
        before: All that its part of the reply has before it.
        messages: The chat, as dicts in OpenAI's form. It is empty where there is none.
    """

    text: str
    before: str = ""
    messages: Sequence[dict[str, Any]] = ()


@dataclass(frozen=True, repr=False)
class Detector:
    """A detector of your own, for `detect`. It has either a `pattern` or a `unit`.

    Attributes:
        name: What violations, warnings and saved rules call it.
        pattern: A regex, whose matches are the spans to test.
        unit: Or else each "word", "sentence", "line" or "paragraph" is one.
        test: Takes a `Span`, and says whether it is a match. It may be slow, and several threads
            may call it at once. Without it, all of a pattern's matches count.
        timeout: The seconds after which a test has failed, as if it had raised. A reply then ends
            before the span.

    Raises:
        RequestError: These do not make a detector.

    >>> odd = Detector("odd", pattern=r"T-\\d+", test=lambda span: int(span.text[2:]) % 2)
    >>> [found.text for found in Rules().ban(detect=[odd]).violations("See T-7 and T-8.")]
    ['T-7']
    """

    name: str
    _: KW_ONLY
    pattern: str | None = None
    unit: Unit | None = None
    test: Callable[[Span], object] | None = None
    timeout: float = 10.0

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and _NAME.fullmatch(self.name)):
            raise RequestError(
                f'A detector\'s name is a word, as "advice", not {quote(self.name)}.'
            )
        if self.name in RECOGNIZERS:
            raise RequestError(f"{quote(self.name)} is a built-in detector. Choose another name.")
        if (self.pattern is None) == (self.unit is None):
            raise RequestError("Give a detector either a pattern or a unit.")
        if self.pattern is not None:
            self._check_pattern()
        elif self.unit not in get_args(Unit):
            advice = suggestion(self.unit, get_args(Unit))
            raise RequestError(f"There is no unit {quote(self.unit)}. {advice}")
        if self.test is not None or self.unit is not None:
            self._check_test()
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout < math.inf):
            raise RequestError(f"timeout is a number of seconds, not {quote(self.timeout)}.")

    def register(self) -> "Detector":
        """Lets rules in JSON and in files name it, in all of this process. Returns it.

        >>> ticket = Detector("ticket", pattern=r"T-\\d+").register()
        >>> Rules([{"action": "ban", "detect": ["ticket"]}]) == Rules().ban(detect=[ticket])
        True
        """
        REGISTERED[self.name] = self
        return self

    def __repr__(self) -> str:
        return f"Detector({self.name!r})"

    def __hash__(self) -> int:
        return hash((self.name, self.pattern, self.unit))  # a callable object may have no hash

    def _check_pattern(self) -> None:
        if not isinstance(self.pattern, str):
            raise RequestError(f"Give a detector's pattern as a string, not {quote(self.pattern)}.")
        pattern_for(self.pattern)

    def _check_test(self) -> None:
        if not callable(self.test):
            raise RequestError(f"A detector's test is a function, not {quote(self.test)}.")
        if inspect.iscoroutinefunction(self.test):
            raise RequestError(
                "A detector's test cannot be async. It has a thread of its own, so let it block, "
                "as with asyncio.run."
            )
