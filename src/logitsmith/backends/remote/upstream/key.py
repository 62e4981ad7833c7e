"""The key for an upstream. Some servers quote it, and no client may see it."""

import re
from collections.abc import Sequence

from logitsmith.backends.remote.upstream.key_stream import CUT, KeyStream
from logitsmith.errors import RequestError

_CUT = CUT.encode()
# Local servers are often given a word for a key, such as "ollama", which a reply may well hold.
_NO_WORD = re.compile(r"(?=.*[A-Za-z])(?:.{20,}|(?=.*\d).{7,})")


class UpstreamKey:
    """Sends the key, and cuts it from what comes back.

    >>> UpstreamKey("sk-4f9Q/x27").cut_from_error(rb"Not sk-4f9Q\\/x27, nor sk-4f***27.")
    b'Not [key], nor [key].'
    """

    def __init__(self, key: object, others: Sequence[str] = ()) -> None:
        """With None there is no key. The `others` are sent in other ways, and are cut likewise."""
        self.value: str | None = None
        self.headers: dict[str, str] = {}
        keys = [*others]
        if key is not None:
            if not (isinstance(key, str) and re.fullmatch("[!-~]+", key.strip())):
                message = "The upstream's key is empty, or not plain ASCII. Copy it again."
                raise RequestError(message)
            self.value = key.strip()
            keys.append(self.value)
            self.headers["Authorization"] = f"Bearer {self.value}"
        keys = sorted(set(keys), key=len, reverse=True)
        self._secrets = [key for key in keys if _NO_WORD.fullmatch(key)]  # no ordinary words
        self._anywhere = _any_of([_whole(key) for key in self._secrets])
        self._in_errors = _any_of([*map(_whole, keys), *map(_starred, keys)])

    def cut_from(self, data: bytes) -> bytes:
        """Cuts the key from any text, unless it could be an ordinary word."""
        if not (self._anywhere and self._anywhere.search(data)):
            return data
        if stream := self.stream():  # it also takes out the logprobs, which spell the key again
            data = b"".join(stream.cut([data]) + stream.finish())
        return self._anywhere.sub(_CUT, data)

    def stream(self) -> "KeyStreams | None":
        """Returns what cuts the key from one stream, unless it could be an ordinary word."""
        return KeyStreams(self._secrets) if self._secrets else None

    def cut_from_error(self, data: bytes) -> bytes:
        """Cuts any key, also where stars stand for its middle."""
        return self._in_errors.sub(_CUT, data) if self._in_errors else data


class KeyStreams:
    """Like a `KeyStream`, for one key or several."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._streams = [KeyStream(key) for key in keys]

    def cut(self, lines: list[bytes]) -> list[bytes]:
        for stream in self._streams:
            lines = stream.cut(lines)
        return lines

    def finish(self) -> list[bytes]:
        lines: list[bytes] = []
        for stream in self._streams:
            lines = stream.cut(lines) + stream.finish()
        return lines


def _any_of(patterns: Sequence[str]) -> re.Pattern[bytes] | None:
    return re.compile("|".join(patterns).encode()) if patterns else None


def _whole(key: str) -> str:
    return "".join(map(_as_in_json, key))


def _starred(key: str) -> str:
    return rf"{re.escape(key[:3])}[\w-]{{0,64}}\*{{3,}}[\w-]*"


def _as_in_json(character: str) -> str:
    """Returns a pattern for a character, which a JSON string may have escaped."""
    if character.isalnum():
        return character
    return rf"(?:\\?{re.escape(character)}|(?i:\\u{ord(character):04x}))"
