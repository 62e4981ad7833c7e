"""Writing to a terminal. Text from users and models never reaches it as control codes."""

import logging
import re
import sys

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Control characters, except newline and tab, as escapes."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def visible(piece: bytes) -> str:
    """A token with ␣ for its spaces, and escapes for raw bytes and all that cannot be seen."""
    text = piece.replace(b"\\", b"\\\\").decode(errors="backslashreplace").replace(" ", "␣")
    return "".join(
        c if c.isprintable() and c not in "\ufe0e\ufe0f" else ascii(c)[1:-1] for c in text
    )


def say(message: str) -> None:
    """One line on standard error, which leaves standard output to the result."""
    print(harmless(" ".join(message.splitlines())), file=sys.stderr, flush=True)


def log_to_stderr(layout: str = "%(message)s") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(layout, "%F %T"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("logitsmith").setLevel(logging.INFO)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))
