"""Turns the bytes of a user's file into text."""

import chardet

from logitsmith.errors import RequestError, quote

USE_UTF8 = "save it as UTF-8, or name its encoding with --encoding (in Python, encoding=)"

_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
    "cp1252",
]


def decode(data: bytes, named: str | None, kind: str) -> tuple[str, str]:
    """Returns the text and the name of its encoding.

    Args:
        data: The file's content.
        named: The user's `--encoding`. One serves all the files of a command, so it is only for
            those that are in no UTF.
        kind: What the file should be, such as "a list", for errors.
    """
    guess = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    detected = guess["encoding"]
    if detected and detected.lower().startswith("utf"):
        encoding = detected.upper()
    else:
        encoding = named or detected or "UTF-8"
    try:
        text = data.decode(encoding)
    except (LookupError, TypeError, ValueError) as error:
        if named and not isinstance(error, ValueError):
            fix = "Name a code page, such as cp1252 (Western) or cp1250 (Central European)"
            raise RequestError(f"there is no encoding {quote(named)}. {fix}.") from None
        what = named or "a UTF or in Windows-1252"
        raise RequestError(f"it is not text in {what}. If it is {kind}, {USE_UTF8}.") from None
    if "\0" in text:
        raise RequestError(f"it has a zero byte, so is not text. If it is {kind}, {USE_UTF8}.")
    return text, encoding
