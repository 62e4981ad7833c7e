"""UTF-8 in pieces: a token, or a chunk of a stream, can begin or end inside a character."""

import codecs

import numpy as np

CODE_POINTS = 0x110000
_FIRST_CODE_POINT = {2: 0x80, 3: 0x800, 4: 0x10000}  # by the length of the encoding


def code_points(text: str) -> np.ndarray[tuple[int], np.dtype[np.uint32]]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def split(data: bytes, errors: str = "strict") -> tuple[str, bytes]:
    """The whole characters, and the bytes of an unfinished last one."""
    text, used = codecs.utf_8_decode(data, errors, False)
    return text, data[used:]


def is_valid(data: bytes) -> bool:
    """Whether some bytes are UTF-8, but perhaps for an unfinished last character."""
    return split(data, "ignore") == split(data, "replace")


def missing(prefix: bytes) -> int:
    """How many more bytes the character that begins with `prefix` needs."""
    return _length(prefix[0]) - len(prefix)


def completions(prefix: bytes) -> slice:
    """The code points whose encoding begins with `prefix`."""
    if prefix[0] < 0x80:
        return slice(prefix[0], prefix[0] + 1)
    length = _length(prefix[0])
    value = prefix[0] & (0x7F >> length)
    for byte in prefix[1:]:
        value = value << 6 | byte & 0x3F
    free = 6 * (length - len(prefix))
    return slice(max(value << free, _FIRST_CODE_POINT[length]), min(value + 1 << free, CODE_POINTS))


def is_encodable(span: slice) -> bool:
    """Whether a span of code points has any that are not surrogates."""
    return bool(span.start < span.stop and not (span.start >= 0xD800 and span.stop <= 0xE000))


def _length(lead: int) -> int:
    return 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
