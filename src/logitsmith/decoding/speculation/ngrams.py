"""Guesses a reply's next token by finding its last ones earlier in the context ("prompt lookup").

Tokens are held as the characters of a string, so that `str.rfind` does the search and a rewind has
no index to undo.
"""

from collections.abc import Iterable, Sequence

LENGTHS = (1, 2, 3, 4, 6, 8, 12)  # of the n-grams that are looked for
_MOST_COPIED = 32  # tokens, from one place
_BREAK = "\U0010ffff"  # no token has this id


def as_text(tokens: Iterable[int]) -> str:
    return "".join(map(chr, tokens))


def sources(prompt: Sequence[int], prediction: Sequence[int]) -> str:
    """Returns what a reply may copy from. A prediction stands as if it had followed the prompt."""
    text = as_text(prompt)
    return text[-LENGTHS[-1] :] + as_text(prediction) + _BREAK + text if prediction else text


def lookup(context: str) -> tuple[int, str]:
    """Finds the latest earlier occurrence of the longest n-gram that the context ends with.

    Returns:
        Its length, which is 0 if there is none, and the tokens that followed it.

    >>> lookup("a cat, a hat, the ca")
    (3, 't, a hat, the ca')
    """
    matched = 0
    end = len(context) - 1
    for length in LENGTHS:
        start = context.rfind(context[-length:], 0, end)
        if start < 0:
            break
        matched = length
        end = start + length
    if not matched:
        return 0, ""
    return matched, context[end : end + _MOST_COPIED].partition(_BREAK)[0]
