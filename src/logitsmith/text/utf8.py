"""UTF-8 in pieces: a token, or a chunk of a stream, can begin or end inside a character."""

import codecs

import numpy as np

CODE_POINTS = 0x110000
_FIRST_CODE_POINT = {2: 0x80, 3: 0x800, 4: 0x10000}  # by the length of the encoding


def code_points(text: str) -> np.ndarray[tuple[int], np.dtype[np.uint32]]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def split(data: bytes, errors: str = "strict") -> tuple[str, bytes]:
    """Returns the whole characters, and the bytes of an unfinished last one."""
    text, used = codecs.utf_8_decode(data, errors, False)
    return text, data[used:]


def is_valid(data: bytes) -> bool:
    """Whether some bytes are UTF-8, but perhaps for an unfinished last character."""
    return split(data, "ignore") == split(data, "replace")


def missing(prefix: bytes) -> int:
    """Returns how many more bytes the character that begins with `prefix` needs."""
    return _length(prefix[0]) - len(prefix)


def completions(prefix: bytes) -> slice:
    """Returns the range of code points whose encoding begins with `prefix`."""
    if prefix[0] < 0x80:
        return slice(prefix[0], prefix[0] + 1)
    length = _length(prefix[0])
    value = prefix[0] & (0x7F >> length)
    for byte in prefix[1:]:
        value = (value << 6) | (byte & 0x3F)  # each further byte has 6 bits of the code point
    open_bits = 6 * (length - len(prefix))
    first = max(value << open_bits, _FIRST_CODE_POINT[length])
    end = min((value + 1) << open_bits, CODE_POINTS)
    return slice(first, end)


def is_encodable(span: slice) -> bool:
    """Whether a span of code points has any that are not surrogates."""
    is_all_surrogates = span.start >= 0xD800 and span.stop <= 0xE000
    return bool(span.start < span.stop and not is_all_surrogates)


def _length(lead: int) -> int:
    """Returns the length in bytes of a character that begins with this byte, which is no ASCII."""
    if lead < 0xE0:
        return 2
    if lead < 0xF0:
        return 3
    return 4
