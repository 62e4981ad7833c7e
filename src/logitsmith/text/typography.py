"""Lets a pattern that was typed on a keyboard match a text that is typeset."""

import regex

_PLAIN = {
    **dict.fromkeys("‘’‚‛ʼ", "'"),
    **dict.fromkeys("“”„‟", '"'),
    **dict.fromkeys("\u2010\u2011\ufe63\uff0d", "-"),  # hyphens; dashes are other marks
    **dict.fromkeys("\u00a0\u1680\u202f\u205f\u3000", " "),
    **dict.fromkeys(map(chr, range(0x2000, 0x200B)), " "),
}
_TYPESET = regex.compile(f"[{''.join(_PLAIN)}]")


def made_plain(text: str, start: int) -> str | None:
    """Returns the text with plain quotes, hyphens and spaces from `start` on, or None if it has.

    Each character stays one, so a match has the same place in both texts.

    >>> made_plain("“It’s” — 555‑0134", 1)
    '“It\\'s" — 555-0134'
    """
    if text.isascii() or not _TYPESET.search(text, start):
        return None
    return text[:start] + _TYPESET.sub(lambda found: _PLAIN[found[0]], text[start:])
