"""The key for an upstream. Some servers quote it, and no client may see it."""

import re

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

    def __init__(self, key: object) -> None:
        """With None there is no key."""
        self.headers: dict[str, str] = {}
        self._secret: str | None = None  # the key, unless it could be an ordinary word
        self._anywhere: re.Pattern[bytes] | None = None
        self._in_errors: re.Pattern[bytes] | None = None
        if key is None:
            return
        if not (isinstance(key, str) and re.fullmatch("[!-~]+", key.strip())):
            raise RequestError("The upstream's key is empty, or not plain ASCII. Copy it again.")
        key = key.strip()
        self.headers["Authorization"] = f"Bearer {key}"
        whole = "".join(map(_as_in_json, key))
        starred = rf"{re.escape(key[:3])}[\w-]{{0,64}}\*{{3,}}[\w-]*"
        self._in_errors = re.compile(f"{whole}|{starred}".encode())
        if _NO_WORD.fullmatch(key):
            self._secret = key
            self._anywhere = re.compile(whole.encode())

    def cut_from(self, data: bytes) -> bytes:
        """Cuts the key from any text, unless it could be an ordinary word."""
        if not (self._anywhere and self._anywhere.search(data)):
            return data
        if stream := self.stream():  # it also takes out the logprobs, which spell the key again
            data = b"".join(stream.cut([data]) + stream.finish())
        return self._anywhere.sub(_CUT, data)

    def stream(self) -> KeyStream | None:
        """Returns what cuts the key from one stream, unless it could be an ordinary word."""
        return KeyStream(self._secret) if self._secret else None

    def cut_from_error(self, data: bytes) -> bytes:
        """Cuts any key, also where stars stand for its middle."""
        return self._in_errors.sub(_CUT, data) if self._in_errors else data


def _as_in_json(character: str) -> str:
    """Returns a pattern for a character, which a JSON string may have escaped."""
    if character.isalnum():
        return character
    return rf"(?:\\?{re.escape(character)}|(?i:\\u{ord(character):04x}))"
