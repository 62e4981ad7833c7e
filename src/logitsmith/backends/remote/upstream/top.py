"""Reads the top logprobs at one position, which are called its alternatives."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from logitsmith.api.parts import Part
from logitsmith.backends.remote.upstream.exchange import TopLogprobs
from logitsmith.formats.markers import CLOSING_TAGS, TAG

# Alternatives do not say which tokens are special, so those are told by their spelling.
_ENDS_TURN = re.compile(r"(?i)^$|^<(?:/s>|turn\||\W*(?:im_end|end(?!\W*think)|eo[mst]|return))")


def alternatives_in(top: TopLogprobs | None) -> Iterator[tuple[str, float, int]]:
    """Yields the text, the logprob and the id of each token that is whole characters."""
    entries = (
        [{"token": name, "logprob": number} for name, number in top.items()]
        if isinstance(top, Mapping)
        else top or ()
    )
    for entry in entries:
        match entry:
            case {"token": str(text), "logprob": int(number) | float(number)} if -1e3 < number < 1:
                if (whole := _decoded(text, entry.get("bytes"))) is not None:
                    known = entry.get("id")
                    yield whole, float(number), known if isinstance(known, int) else -1


def candidates(top: TopLogprobs | None, part: Part) -> dict[str, tuple[float, int]]:
    """Returns the logprob and the id of each text among some alternatives. The end's is ""."""
    found: dict[str, tuple[float, int]] = {}
    for text, logprob, token in alternatives_in(top):
        if not text or TAG.fullmatch(text):
            is_end = text in CLOSING_TAGS if part == "reasoning" else _ENDS_TURN.match(text)
            if not is_end:
                continue
            text = ""
        found.setdefault(text, (logprob, token))
    return found


def _decoded(text: str, data: Any) -> str | None:
    try:
        text = bytes(data).decode() if data and isinstance(data, list) else text.encode().decode()
    except (TypeError, ValueError):
        return None
    return None if "\ufffd" in text or text.startswith(("bytes:\\x", "token_id:")) else text
