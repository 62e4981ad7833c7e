"""Joins what a model writes when it is asked to go on to the text that has been sent.

It writes that as a new message. So it may say some of the old one again, or remark on being asked.
"""

import re
from difflib import SequenceMatcher
from itertools import takewhile

import regex

from logitsmith.backends.remote.upstream.exchange import Piece
from logitsmith.text.folding import UNSPACED
from logitsmith.text.sentences import gaps_in, split_sentences

_TELLING = 4  # words; a shorter sentence, such as a line of code, may well come twice
_NEARLY_SAME = 0.8  # the share of their words that a sentence and its rewording have in common
_WATCHED = 3  # sentences of a new message, in which it may yet begin the old one again
_LONGEST_REMARK = 80  # characters
_LONGEST_SENTENCE = 1000  # characters that are held to see whether they repeat one
_ASSENT = re.compile(
    r"(?i)\W*(?:sure|certainly|of course|okay|ok|understood|got it|alright|i see|noted)\W*"
)
# Only what is plainly about our note. A reply's own "Sorry for the delay." must stay.
_REMARK = re.compile(
    r"""(?ix) \W* continuing (?: \W* $ | \ from\ where | \ where )
    | .* \b here(?:['’]s|\ is)\ (?:the|my|a)\ (?:continuation|rest\ of\ (?:it|my)|rest\W*$)
    | .* \b (?:i['’]ll|i\ will|let\ me)\ continue (?: \W* $ | \ from | \ where | \ without )
    | .* \b (?:my|previous|last)\ (?:message|response|reply)\ (?:was|got)\ cut\ off
    | \W* (?:i\ apologi[sz]e|my\ apologies|apologies|sorry)\ for
      \ (?:that\W*$|the\ (?:confusion|interruption|cut-?off)\W*$)
    """
)
_LEADING_DOTS = re.compile(r"\s*(?:(?:\.\.\.|…)\s*)?")
_FENCE = re.compile(r"(?m)^\s*```")
_WORD = regex.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")


class Seam:
    """Takes the pieces of one new message, and gives those that add to the text."""

    def __init__(self, sent: str, dropped: str) -> None:
        """`dropped` followed the text that was `sent`, and shows the whitespace after it."""
        self._gap = dropped[: len(dropped) - len(dropped.lstrip())]
        if not (dropped or sent[-1].isspace()):
            self._gap = " "
        sentences = split_sentences(sent + self._gap + "A")
        self._unfinished = sentences.pop().removesuffix("A").strip()
        self._sentences = [_words_of(sentence) for sentence in sentences]
        self._dropped = _words_of(dropped)
        self._begins_with_capital = not self._unfinished and dropped.lstrip()[:1].isupper()
        self._taken = 0  # sentences
        self._is_in_code = len(_FENCE.findall(sent)) % 2 == 1
        self._next = 0  # the sentence that a model which has begun again would say next
        self._held: list[Piece] = []
        self._remark: list[Piece] = []  # a short first sentence, until the next shows what it is
        self._has_repeated = False
        self._has_reworded = False
        self._has_joined = False

    @property
    def has_only_reworded(self) -> bool:
        """Whether the model has polished what was sent, and not gone on from it."""
        return self._has_reworded and not self._has_joined

    def add(self, piece: Piece) -> list[Piece]:
        """Returns the pieces that are now known to be new."""
        if self._is_past_doubt:
            return [piece]
        self._held.append(piece)
        new = []
        while self._held:
            text = _text_of(self._held)
            gap = next(gaps_in(text), None)
            if self._is_past_doubt:
                new += self._cut(len(text))
            elif gap or len(text) > _LONGEST_SENTENCE:
                new += self._take_sentence(self._cut(gap.start if gap else len(text)))
            else:
                break
        return new

    def finish(self) -> list[Piece]:
        """Returns what is left, once the message has ended."""
        last = self._cut(len(_text_of(self._held)))
        new = self._take_sentence(last) if _text_of(last).strip() else []
        return new + self._joined([])

    @property
    def _is_past_doubt(self) -> bool:
        return self._has_joined and not self._has_repeated and self._taken >= _WATCHED

    def _take_sentence(self, pieces: list[Piece]) -> list[Piece]:
        text = _text_of(pieces)
        self._taken += 1
        if self._has_joined:
            words = _words_of(text)
            is_repeat = len(words) >= _TELLING and words in self._sentences
            self._has_repeated |= is_repeat
            return [] if is_repeat else pieces
        if self._is_repeat(text):
            self._has_repeated = True
            self._remark = []
            return []
        is_short = len(text) <= _LONGEST_REMARK
        is_reopening = self._is_in_code and re.fullmatch(r"\s*```\w+", text)
        if not self._remark and (is_reopening or _ASSENT.fullmatch(text)):
            return []
        if is_short and _REMARK.match(text):
            self._remark = []  # what came before that was about our note too
            return []
        if is_short and not (self._remark or self._has_repeated):
            self._remark = pieces
            return []
        return self._joined(pieces)

    def _is_repeat(self, text: str) -> bool:
        words = _words_of(text)
        if not words:  # a mark alone repeats only where the model is saying it all again
            is_due = self._has_repeated and self._sentences[self._next : self._next + 1] == [[]]
            self._next += is_due
            return is_due
        expected = [self._next, len(self._sentences) - 1]
        for number, earlier in enumerate(self._sentences):
            if number in expected:
                # One that begins as the dropped one did is that one, however like the last it is.
                is_new = _same_at_start(words, self._dropped) > _same_at_start(words, earlier)
                is_same = words == earlier or (not is_new and _is_rewording(words, earlier))
            else:
                is_same = len(words) >= _TELLING and words == earlier
            if is_same:
                self._has_reworded |= words != earlier
                self._next = number + 1
                return True
        return False

    def _joined(self, pieces: list[Piece]) -> list[Piece]:
        """Returns the first new pieces, which begin with the whitespace that the text had there."""
        pieces = self._remark + pieces
        self._remark = []
        if not pieces:
            return []
        self._has_joined = True
        text = _text_of(pieces)
        lead = _LEADING_DOTS.match(text)
        start = lead.end() if lead else 0
        if self._unfinished and text.startswith(self._unfinished, start):
            rest = text[start + len(self._unfinished) :]
            start = len(text) - len(rest.lstrip())
            if rest[:1].strip():
                self._gap = ""
        _, new = _split_at(pieces, start)
        first_word = _text_of(new).partition(" ")[0]
        if self._begins_with_capital and first_word.islower() and first_word.strip(",").isalpha():
            new[0] = new[0]._replace(text=new[0].text[0].upper() + new[0].text[1:])
        if new and self._gap:
            new[0] = Piece(self._gap + new[0].text, tokens=new[0].tokens)
        return new

    def _cut(self, length: int) -> list[Piece]:
        """Takes so many characters from the held pieces."""
        taken, self._held = _split_at(self._held, length)
        return taken


def _split_at(pieces: list[Piece], place: int) -> tuple[list[Piece], list[Piece]]:
    for number, piece in enumerate(pieces):
        if place <= 0:
            return pieces[:number], pieces[number:]
        if place < len(piece.text):
            head = Piece(piece.text[:place], tokens=0)
            tail = Piece(piece.text[place:], tokens=piece.tokens)
            return [*pieces[:number], head], [tail, *pieces[number + 1 :]]
        place -= len(piece.text)
    return pieces, []


def _is_rewording(words: list[str], earlier: list[str]) -> bool:
    """Lines that differ in a number, as those of a table do, are not the same."""
    shorter, longer = sorted((words, earlier), key=len)
    beginning = iter(longer[: len(shorter) + 1])
    is_within = words[:1] == earlier[:1] and all(word in beginning for word in shorter)
    if is_within and len(shorter) >= _TELLING:  # it has been made longer, or shorter
        return True
    if len(words) <= _TELLING or _numbers_among(words) != _numbers_among(earlier):
        return False
    return SequenceMatcher(None, words, earlier, autojunk=False).ratio() >= _NEARLY_SAME


def _same_at_start(words: list[str], others: list[str]) -> int:
    pairs = zip(words, others, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _numbers_among(words: list[str]) -> list[str]:
    return [word for word in words if any(map(str.isdigit, word))]


def _words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _text_of(pieces: list[Piece]) -> str:
    return "".join(piece.text for piece in pieces)
