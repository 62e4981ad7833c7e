"""Errors and warnings. Each message names the cause and the fix."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

DAMAGED = "damaged_file"  # the code of a `ModelError` for a GGUF that cannot be read


class LogitsmithError(Exception):
    """The base of every error that logitsmith raises. `param` names the field at fault."""

    def __init__(self, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        self.code = code


class RequestError(LogitsmithError, ValueError):
    """A prompt, option or rule cannot be used as given."""


class ModelError(LogitsmithError):
    """A model or vocabulary cannot be loaded."""


class GenerationError(LogitsmithError):
    """A reply failed after it began."""


class UpstreamError(GenerationError):
    """The server behind a proxy refused a request, or failed.

    Attributes:
        status: Its own HTTP status; or 502 if it gave none, and 504 if it was silent for too long.
        retry_after: Its `Retry-After` header, if it sent one.
        headers: Those of its headers that say when to try again, and which request it was.
        said: Its own words, whole, if the message quotes them. They may break a rule.
    """

    def __init__(
        self,
        message: str,
        *,
        param: str | None = None,
        code: str | None = None,
        status: int = 502,
        retry_after: str | None = None,
        headers: Mapping[str, str] | None = None,
        said: str = "",
    ) -> None:
        super().__init__(message, param=param, code=code)
        self.status = status
        self.retry_after = retry_after
        self.headers = dict(headers or {})
        self.said = said

    def reword(self, said: str) -> None:
        """Quotes other words in place of the upstream's own.

        Args:
            said: The new words, such as the old ones with a rule's matches masked.

        >>> error = UpstreamError("The upstream answered 400: no Paris.", said="no Paris")
        >>> error.reword("no [withheld]")
        >>> print(error)
        The upstream answered 400: no [withheld].
        """
        self.args = (str(self).replace(as_sentence(self.said), as_sentence(said)),)
        self.said = said


@dataclass(frozen=True, slots=True)
class Notice:
    """A warning about a request that was served all the same.

    Attributes:
        code: The kind of warning, for programs.
        param: The field that it concerns, if there is one.
        message: The cause and the fix, for people.
    """

    code: str
    param: str | None
    message: str


_LONGEST_QUOTED = 500
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = 80
_BRIEF.maxother = 80
_BRIEF.maxlevel = 3


def quote(value: object) -> str:
    """Returns a user's value for a message: short, and with control characters escaped."""
    return _BRIEF.repr(value)


def as_sentence(said: str) -> str:
    """Returns another program's message, short and on one line, to end one of ours."""
    text = " ".join(said[:_LONGEST_QUOTED].split())
    return text.encode(errors="replace").decode().rstrip(".") + "."


def listed(values: Iterable[object], most: int = 8) -> str:
    """Quotes the first few values, and says how many more there are."""
    items = list(values)
    shown = ", ".join(map(quote, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggestion(name: object, known: Iterable[str]) -> str:
    """Returns the sentence after "unknown name": its closest match, or else all the choices."""
    choices = list(known)
    if close := difflib.get_close_matches(str(name)[:80], choices, n=1):
        return f"Did you mean {quote(close[0])}?"
    return f"Choose from {listed(choices, most=16)}."


@contextmanager
def blame(param: str) -> Iterator[None]:
    """Attributes the request errors raised inside to one field."""
    try:
        yield
    except RequestError as error:
        if error.param is not None:
            raise
        blamed = RequestError(f"{param}: {error}", param=param, code=error.code)
        raise blamed from error.__cause__


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turns a failed import of an optional dependency into its install line."""
    try:
        yield
    except ImportError as error:
        raise ModelError(
            f"{purpose} needs {error.name or 'a package that is not installed'}. "
            f"Run: pip install 'logitsmith[{extra}]'"
        ) from error
