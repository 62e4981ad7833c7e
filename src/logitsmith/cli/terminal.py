"""Writing to a terminal. Text from users and models never reaches it as control codes."""

import re
import sys

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Control characters, except newline and tab, as escapes."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    """One line on standard error, which leaves standard output to the result."""
    print(harmless(" ".join(message.splitlines())), file=sys.stderr, flush=True)
