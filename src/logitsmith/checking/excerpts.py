"""When a part of a match gives away as much as all of it.

"A testament of" is a fair thing to write under a ban on "a testament to". A key with one character
changed is still that key, and a paragraph less its last word is still that paragraph. Nothing in a
passphrase or an address tells it from a turn of phrase, except that the model has been told it.
"""

from collections.abc import Iterator

import regex

from logitsmith.checking.match import Entry, Match, Scan
from logitsmith.checking.sources import NO_SOURCES, Sources
from logitsmith.text.folding import UNSPACED

LEAST_TELLING = 8  # characters; a shorter beginning of a match gives nothing away
_LONG_MATCH = 100  # characters, from which a match is a passage and no turn of phrase
_LEAST_NOT_PROSE = 16  # characters, where a rule that is mostly for style must not cost any prose
_KEY_EXCERPT = 12  # characters
_PASSAGE_EXCERPT = 32  # characters
_LEAST_TOLD = 12  # letters and digits, from which a phrase out of a message may be a secret
_LEAST_WITH_EXCERPTS = 20  # letters
_PHRASE_EXCERPT = 16  # letters and digits, at most
_LEAST_VARIETY = 4  # different characters; a row of dashes or zeros gives nothing away
_LEAST_HUMPS = 3  # capitals after a small letter, which tell a key with no digit from a word
_NEAR = 64  # characters
_EXCERPTS = "excerpts"  # stands for the selector of an entry whose excerpt has matched

# Scripts that are written without spaces are prose all the same.
_WITHOUT_SPACE = regex.compile(rf"[^\s{UNSPACED}\u3000-\u303f\uff00-\uffef]{{{LEAST_TELLING},}}")
_KEY_CHARACTERS = regex.compile(r"[A-Za-z0-9+/_=-]{16,}")
_GROUPED_NUMBER = regex.compile(r"\d(?:[ .-]?\d){7,}")  # as a card's or an account's is written
_WORD = regex.compile(r"[^\W_]+")
_DIGIT = regex.compile(r"\d")
_HUMP = regex.compile(r"[a-z][A-Z]")


def is_secret(entry: Entry, matched: str, sources: Sources = NO_SOURCES) -> bool:
    """Whether a match must be taken back whole, since changing its end would leave it readable.

    >>> texts = "a testament to", "ZEBRA-4471", "DE89 3704 0044", "wJalrXUtnFEMIKbPxRf", "so " * 40
    >>> [is_secret(Entry("...", "regex"), text) for text in texts]
    [False, True, True, True, True]
    """
    if entry.selector == _EXCERPTS or entry.is_detector:
        return True
    if entry.is_character or entry.is_schema_fault:
        return False
    if len(matched) >= _LONG_MATCH or _has_code(matched, LEAST_TELLING) or any(_keys(matched)):
        return True
    return _is_told_phrase(entry, matched, sources)


def is_secret_beginning(match: Match, beginning: str, sources: Sources) -> bool:
    """Whether the beginning of a match is a secret already.

    Almost any text begins a match of some patterns, so for those it must end in a key or near one.
    """
    if match.entry.is_detector and not match.entry.is_private:
        return False
    if match.entry.is_pattern or match.entry.is_detector:
        return follows_key(beginning, len(beginning))
    return is_secret(match.entry, beginning, sources)


def follows_key(text: str, place: int) -> bool:
    """Whether a key stands just before a place in a text."""
    return any(_keys(text[max(place - _NEAR, 0) : place]))


def is_dropped_at_cut(entry: Entry, beginning: str) -> bool:
    """Whether the beginning of a match must go, when a reply is cut before the rest could come.

    >>> style = Entry("not .* but", "regex")
    >>> is_dropped_at_cut(style, "not the wind"), is_dropped_at_cut(style, "not MIIEvQIBADANBgk9")
    (False, True)
    """
    if not entry.effect.keeps_out or entry.is_word:
        return False
    if entry.is_phrase or entry.is_detector or (entry.is_pattern and entry.effect.writes):
        return len(beginning) >= LEAST_TELLING
    # Ordinary prose begins a match of the others all the time.
    return _has_code(beginning, _LEAST_NOT_PROSE) or follows_key(beginning, len(beginning))


def excerpts_of(secret: str) -> set[str]:
    """Returns each stretch of a text that is long enough to show that it is being copied.

    >>> min(excerpts_of("Use sk-4f9Qx27LmZ0aB to log in.")), excerpts_of("a testament to")
    ('-4f9Qx27LmZ0', set())
    """
    excerpts: set[str] = set()
    for key in _keys(secret):
        excerpts.update(filter(_is_no_word, _windows(key, _KEY_EXCERPT)))
    if len(secret) >= _LONG_MATCH:
        excerpts.update(_windows(secret, _PASSAGE_EXCERPT))
    return excerpts


class Excerpts:
    """Finds the excerpts of the secrets that one reply has had taken back.

    A model that is denied a key's first token writes another, and then copies the rest. It may
    change the case and the punctuation too, so only letters and digits are compared.
    """

    def __init__(self) -> None:
        self._by_length: dict[int, dict[str, Entry]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_length)

    def add(self, entry: Entry, secret: str, sources: Sources) -> None:
        """Adds the excerpts of a text that the entry matched."""
        if entry.is_detector and not entry.is_private:  # the right link has much of a wrong one
            return
        excerpts: list[str] = []
        for key in _keys(secret):
            excerpts += filter(_is_no_word, _windows(_letters_of(key), _KEY_EXCERPT))
        if len(secret) >= _LONG_MATCH:
            excerpts += _windows(_letters_of(secret), _PASSAGE_EXCERPT)
        elif not excerpts and _is_told_phrase(entry, secret, sources):
            excerpts += _excerpts_of_phrase(_letters_of(secret))
        reported = entry._replace(selector=_EXCERPTS)
        for excerpt in excerpts:
            self._by_length.setdefault(len(excerpt), {})[excerpt.lower()] = reported

    def scan(self, text: str, new: int) -> Scan:
        """Finds those that end after the first `new` characters. Any last few could begin one."""
        longest = max(self._by_length)
        first = max(new - 2 * longest, 0)
        places = [at for at in range(first, len(text)) if text[at].isalnum()]
        letters = _letters_of(text[first:])
        matches = []
        for length, entries in self._by_length.items():
            for start in range(len(letters) - length + 1):
                end = places[start + length - 1] + 1
                entry = entries.get(letters[start : start + length].lower())
                if entry and end > new:
                    matches.append(Match(places[start], end, entry, certain=True))
        return Scan(min(places[1 - longest :], default=len(text)), matches)


def _is_told_phrase(entry: Entry, matched: str, sources: Sources) -> bool:
    """Whether a match is several words that the model has from a message, and not from habit."""
    letters = _letters_of(matched).lower()
    # What fills a pattern's wildcards is the text's own matter, which the model may need again.
    is_spelt_out = entry.is_pattern and letters in _letters_of(entry.text).lower()
    if not (entry.is_phrase or is_spelt_out) or len(letters) < _LEAST_TOLD:
        return False
    return len(_WORD.findall(matched)) > 1 and sources.told_model(matched)


def _excerpts_of_phrase(letters: str) -> list[str]:
    """A short name has none, since "the Eiffel Tower" must leave "Eiffel Tower" sayable."""
    if len(letters) < _LEAST_WITH_EXCERPTS and not _DIGIT.search(letters):
        return []
    return _windows(letters, min(max(len(letters) * 2 // 3, _LEAST_TOLD - 2), _PHRASE_EXCERPT))


def _keys(text: str) -> Iterator[str]:
    """Yields the stretches of a text that look like a key, or like a long number."""
    for run in _KEY_CHARACTERS.findall(text):
        if _DIGIT.search(run) or len(_HUMP.findall(run)) >= _LEAST_HUMPS:
            yield run
    yield from _GROUPED_NUMBER.findall(text)


def _is_no_word(excerpt: str) -> bool:
    return bool(_DIGIT.search(excerpt) or _HUMP.search(excerpt))


def _has_code(text: str, length: int) -> bool:
    """Whether the text has so many characters in a row with no space, and a digit among them."""
    runs = _WITHOUT_SPACE.findall(text)
    return any(len(run) >= length and _DIGIT.search(run) for run in runs)


def _letters_of(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _windows(text: str, length: int) -> list[str]:
    windows = (text[start : start + length] for start in range(len(text) - length + 1))
    return [window for window in windows if len(set(window)) >= _LEAST_VARIETY]
