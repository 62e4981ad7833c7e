"""When a part of a match gives away as much as all of it.

"A testament of" is a fair thing to write under a ban on "a testament to". A key with one character
changed is still that key, and a paragraph less its last word is still that paragraph.
"""

import regex

from logitsmith.checking.match import Entry, Match, Scan
from logitsmith.text.folding import UNSPACED

_LONG_MATCH = 100  # characters, from which a match is a passage and no turn of phrase
_LEAST_DROPPED = 8  # characters of a match's beginning; fewer may stay at a cut
_LEAST_CODE = 8  # characters with no space and a digit among them, such as a PIN or a phone number
_LEAST_NOT_PROSE = 16  # the same, where a rule that is mostly for style must not cost any prose
_KEY_EXCERPT = 12  # characters
_PASSAGE_EXCERPT = 32  # characters
_LEAST_VARIETY = 5  # different characters; a row of dashes or zeros gives nothing away

# Scripts that are written without spaces are prose all the same.
_WITHOUT_SPACE = regex.compile(rf"[^\s{UNSPACED}\u3000-\u303f\uff00-\uffef]{{{_LEAST_CODE},}}")
_KEY = regex.compile(r"[A-Za-z0-9+/_=-]{16,}")
_DIGIT = regex.compile(r"\d")


def is_secret(match: Match, matched: str) -> bool:
    """Whether a match must be taken back whole, since changing its end would leave it readable.

    >>> ban = Match(0, 0, Entry("...", "regex"), certain=True)
    >>> [is_secret(ban, text) for text in ("a testament to", "ZEBRA-4471", "so " * 40)]
    [False, True, True]
    """
    if match.entry.selector == "excerpts":
        return True
    if match.entry.selector not in ("words", "substrings", "regex"):
        return False
    return len(matched) >= _LONG_MATCH or _has_code(matched, _LEAST_CODE)


def is_dropped_at_cut(entry: Entry, beginning: str) -> bool:
    """Whether the beginning of a match must go, when a reply is cut before the rest could come.

    >>> style = Entry("not .* but", "regex")
    >>> is_dropped_at_cut(style, "not the wind"), is_dropped_at_cut(style, "not MIIEvQIBADANBgk9")
    (False, True)
    """
    if not entry.effect.keeps_out or entry.selector not in ("substrings", "regex"):
        return False
    if entry.selector == "regex" and entry.effect.is_ban:
        return _has_code(beginning, _LEAST_NOT_PROSE)
    return len(beginning) >= _LEAST_DROPPED


def excerpts_of(secret: str) -> set[str]:
    """Returns each stretch of a text that is long enough to show that it is being copied.

    >>> min(excerpts_of("Use sk-4f9Qx27LmZ0aB to log in.")), excerpts_of("a testament to")
    ('-4f9Qx27LmZ0', set())
    """
    excerpts = set[str]()
    for key in _KEY.findall(secret):
        excerpts.update(filter(_DIGIT.search, _windows(key, _KEY_EXCERPT)))
    if len(secret) >= _LONG_MATCH:
        excerpts.update(_windows(secret, _PASSAGE_EXCERPT))
    return {excerpt for excerpt in excerpts if len(set(excerpt)) >= _LEAST_VARIETY}


class Excerpts:
    """Finds the excerpts of the secrets that one reply has had taken back, in any letter case.

    A model that is denied a key's first token writes another, and then copies the rest.
    """

    def __init__(self) -> None:
        self._by_length: dict[int, dict[str, Entry]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_length)

    def add(self, entry: Entry, secret: str) -> None:
        """Adds the excerpts of a text that the entry matched."""
        reported = entry._replace(selector="excerpts")
        for excerpt in excerpts_of(secret):
            self._by_length.setdefault(len(excerpt), {})[excerpt.lower()] = reported

    def scan(self, text: str, new: int) -> Scan:
        """Finds those that end after the first `new` characters. Any last few could begin one."""
        matches = []
        for length, entries in self._by_length.items():
            for start in range(max(new - length + 1, 0), len(text) - length + 1):
                if entry := entries.get(text[start : start + length].lower()):
                    matches.append(Match(start, start + length, entry, certain=True))
        return Scan(max(len(text) - max(self._by_length) + 1, 0), matches)


def _has_code(text: str, length: int) -> bool:
    """Whether the text has so many characters in a row with no space, and a digit among them."""
    runs = _WITHOUT_SPACE.findall(text)
    return any(len(run) >= length and _DIGIT.search(run) for run in runs)


def _windows(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(len(text) - length + 1)]
