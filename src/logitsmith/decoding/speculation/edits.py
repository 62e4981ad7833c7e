"""Finds where a copy goes on after a small edit, such as a corrected word.

An n-gram would take some tokens to grow long enough to be trusted again.
"""

from typing import NamedTuple

from logitsmith.vocab.table import TokenTable

LONGEST_EDIT = 4  # tokens, that are put in or left out
_AFTER_A_WORD = b" \n.,;:!?)"


class Edit(NamedTuple):
    """A reply has left the text that it was copying, which had these tokens from there on."""

    position: int
    original: str


def after_edit(edit: Edit, written: str, vocabulary: TokenTable) -> tuple[str, str]:
    """Returns a kind of guess, and the tokens that are likely to follow those `written` since.

    The reply has "rejoined" the original if its last token is there, or else "replaced" a word.
    """
    original = edit.original
    found = original.find(written[-1], 0, len(written) + LONGEST_EDIT)
    if found >= 0:
        return "rejoined", original[found + 1 :]
    for at, token in enumerate(original[1 : LONGEST_EDIT + 1], 1):
        if vocabulary.pieces[ord(token)][:1] in _AFTER_A_WORD:
            return "replaced", original[at:]
    return "replaced", ""
