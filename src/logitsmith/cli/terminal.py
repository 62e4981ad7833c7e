"""Writing to a terminal. Text from users and models never reaches it as control codes."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_REPORTS = 10


def harmless(text: str) -> str:
    """Returns the text with escapes for its control characters, except newline and tab."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def visible(piece: bytes) -> str:
    """Returns a token with ␣ for its spaces, and escapes for raw bytes and what cannot be seen."""
    text = piece.replace(b"\\", b"\\\\").decode(errors="backslashreplace").replace(" ", "␣")
    return "".join(
        c if c.isprintable() and c not in "\ufe0e\ufe0f" else ascii(c)[1:-1] for c in text
    )


def say(message: str) -> None:
    """Prints one line on standard error, which leaves standard output to the result."""
    print(harmless(" ".join(message.splitlines())), file=sys.stderr, flush=True)


def counted(number: int, noun: str, plural: str = "") -> str:
    """Returns a number and its noun, as in "1 file" and "2,000 files"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


@contextmanager
def progress(work: str, total: int, unit: str, done: int = 0) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each unit. A terminal gets a bar, and a log a few lines."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        console = Console(stderr=True, markup=False)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(work, total=total, completed=done)
            yield lambda: bar.advance(task)
        return
    reported_at = time.monotonic()

    def advance() -> None:
        nonlocal done, reported_at
        done += 1
        if time.monotonic() - reported_at >= _SECONDS_BETWEEN_REPORTS:
            reported_at = time.monotonic()
            say(f"{work}: {done:,} of {counted(total, unit)}.")

    yield advance


def log_to_stderr(*, with_times: bool) -> None:
    layout = "%(asctime)s %(levelname)s %(message)s" if with_times else "%(message)s"
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(layout, "%F %T"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("logitsmith").setLevel(logging.INFO)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))
