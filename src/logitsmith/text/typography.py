"""Lets a pattern that was typed on a keyboard match a text that is typeset."""

from collections.abc import Container

import regex

_PLAIN = {
    **dict.fromkeys("‘’‚‛ʼ", "'"),
    **dict.fromkeys("“”„‟", '"'),
    **dict.fromkeys("\u2010\u2011\ufe63\uff0d", "-"),  # hyphens; dashes are other marks
    **dict.fromkeys("\u00a0\u1680\u202f\u205f\u3000", " "),
    **dict.fromkeys(map(chr, range(0x2000, 0x200B)), " "),
}
_TYPESET = regex.compile(f"[{''.join(_PLAIN)}]")


def typeset_in(text: str) -> frozenset[str]:
    """Returns the quotes, hyphens and spaces in a text that have a plainer form."""
    return frozenset(_TYPESET.findall(text))


def made_plain(text: str, start: int, kept: Container[str] = ()) -> str:
    """Returns the text with plain quotes, hyphens and spaces from `start` on, but for the `kept`.

    Each character stays one, so a match has the same place in both texts.

    >>> made_plain("“It’s” — 555‑0134", 1)
    '“It\\'s" — 555-0134'
    """
    if text.isascii() or not _TYPESET.search(text, start):
        return text

    def plain(found: regex.Match[str]) -> str:
        return found[0] if found[0] in kept else _PLAIN[found[0]]

    return text[:start] + _TYPESET.sub(plain, text[start:])
