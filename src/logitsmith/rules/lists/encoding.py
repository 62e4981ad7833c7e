"""From a list file's bytes to its text."""

import json
import re

from logitsmith.errors import RequestError

# Every byte string is some Windows-1252, so accept only what Western text looks like.
_NOT_WESTERN = re.compile(
    r"[\x00\ufffdƒˆ˜¤¨¯¸¬¦þÞðÐ]|[À-ÿ]{4}|[a-z][À-ÞŠŒŽŸ]|[ÂÃâ][^\x00-\x7fÀ-ÿ]"
    r"|\w[‚„†‡‰‹¢£¥§±µ¶¼½¾¹]|(?<!\w)[^\x00-\x7f]{2,}(?!\w)"
)
_DOCUMENT = re.compile(rb"(?i)\s*(?:\{\\rtf|%PDF-|<!doctype html|<\?xml)")


def decode(data: bytes) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if _DOCUMENT.match(data):
        raise RequestError("it is a formatted document. Save the list as plain text or CSV.")
    encoding: str = json.detect_encoding(data)  # any UTF, by its BOM or its zero bytes
    try:
        text = data.decode(encoding)
        odd = re.search("[\x00\ufffd]", text)
    except UnicodeDecodeError:
        text, encoding = data.decode("cp1252", errors="replace"), "Windows-1252"
        odd = _NOT_WESTERN.search(text)
    if odd:
        line = text.count("\n", 0, odd.start()) + 1
        raise RequestError(
            f"line {line} is not text in UTF-8, UTF-16 or Windows-1252. Save the list as plain "
            "text or CSV in UTF-8."
        )
    text = re.sub(r"\r\n?", "\n", re.sub("(?m)^\ufeff+", "", text))
    return text, encoding.removesuffix("-sig").replace("utf", "UTF")
