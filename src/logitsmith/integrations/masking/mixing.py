"""The matches that come about when a token makes a word mix scripts.

Such a match can lie wholly before the token, or wholly inside it: "сор" in Cyrillic becomes the
banned substring "cop" once a Latin letter joins its word, from either side.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import regex

from logitsmith.cache import Cache
from logitsmith.checking.finders import readings
from logitsmith.checking.finders.phrases import Phrases
from logitsmith.checking.match import Match
from logitsmith.integrations.masking import completions
from logitsmith.integrations.masking.completions import Texts, lower
from logitsmith.text import folding, look_alikes, markup
from logitsmith.vocab.table import TokenTable, per_vocabulary

_FIRST_WORD = regex.compile(rf"(?V1)[{folding.WORD_PART}*_~`\\]*")
_CACHE_BYTES = 2 << 20

_Outline = tuple[str, ...]


class Mixing:
    """Answers for one index of phrases, which is not exact."""

    def __init__(self, phrases: Phrases, vocabulary: TokenTable, others: Sequence[Texts]) -> None:
        """`others` indexes the tokens that can be read in another way."""
        self._phrases = phrases
        self._vocabulary = vocabulary
        self._bodies = completions.texts_of(vocabulary, False).bodies
        self._cache = Cache(_CACHE_BYTES)
        self._holders = {
            token
            for index in others
            for token in completions.suspects_in(phrases, index)
            if first_word(self._bodies[token]) and phrases.scan(index.bodies[token], 0).matches
        }

    def shifts_after(self, text: str) -> dict[int, float]:
        """Returns a shift for each token that would bring such a match about."""
        word = text[readings.word_start(text, len(text)) :]
        shifts: dict[int, float] = {}
        if word and self._holders:
            lower(shifts, self._cached(_outline(word), partial(self._inside_tokens, word)))
        if word and (waiting := self._waiting_in(text)):
            lower(shifts, self._cached(waiting, partial(self._before_tokens, waiting)))
        return shifts

    def _cached(self, key: object, build: Callable[[], dict[int, float]]) -> dict[int, float]:
        return self._cache.get(key, build, lambda shifts: 100 * (1 + len(shifts)))

    def _waiting_in(self, text: str) -> str:
        """Returns the text's end, if that has a match as soon as its last word mixes scripts."""
        phrases = self._phrases
        others = readings.other_readings(text, 0, phrases.alphabets)
        possible = [
            match
            for reading in others
            if reading.is_tentative
            for match in phrases.scan(reading.text, 0).matches
        ]
        if not possible:
            return ""
        return text[readings.word_start(text, min(match.start for match in possible)) :]

    def _before_tokens(self, text: str) -> dict[int, float]:
        shifts: dict[int, float] = {}
        known = _spans(self._phrases.scan(text, 0).matches)
        for tokens in _by_outline(self._vocabulary).values():
            for match in self._phrases.scan(text + self._bodies[tokens[0]], 0).matches:
                if match.end <= len(text) and (match.start, match.end) not in known:
                    lower(shifts, dict.fromkeys(tokens, match.entry.effect.shift))
        return shifts

    def _inside_tokens(self, word: str) -> dict[int, float]:
        shifts: dict[int, float] = {}
        for token in self._holders:
            body = self._bodies[token]
            known = _spans(self._phrases.scan(body, 0).matches, len(word))
            for match in self._phrases.scan(word + body, 0).matches:
                if match.start >= len(word) and (match.start, match.end) not in known:
                    lower(shifts, {token: match.entry.effect.shift})
        return shifts


@per_vocabulary
def _by_outline(vocabulary: TokenTable) -> dict[_Outline, list[int]]:
    """Groups the tokens that go on with a word. Those of a group all do the same to its scripts."""
    groups = defaultdict(list)
    for token, body in completions.texts_of(vocabulary, False).bodies.items():
        if word := first_word(body):
            groups[_outline(word)].append(token)
    return dict(groups)


def _outline(word: str) -> _Outline:
    """Returns a word's marks, with the script's name for each run of letters between them."""
    outline: list[str] = []
    for character in word:
        script = look_alikes.script_of(character)
        if markup.has_any(character):
            outline.append(character)
        elif outline[-1:] != [script]:
            outline.append(script)
    return tuple(outline)


def first_word(text: str) -> str:
    """Returns the letters and marks that a text begins with."""
    found = _FIRST_WORD.match(text)
    return found[0] if found else ""


def _spans(matches: list[Match], offset: int = 0) -> set[tuple[int, int]]:
    return {(offset + match.start, offset + match.end) for match in matches}
