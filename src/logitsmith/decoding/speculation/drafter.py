"""Guesses a reply's next tokens, so that one model step can verify several.

A draft changes no odds: every token is still drawn by the real rules and sampler, and the draft
only spares the step after a token that it foresaw.
"""

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Mask
from logitsmith.checking.rewrite import END
from logitsmith.decoding.logits import dictation
from logitsmith.decoding.logits.masks import NARROW
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.logits.reply import LocalReply
from logitsmith.decoding.speculation import ngrams
from logitsmith.decoding.speculation.edits import LONGEST_EDIT, Edit, after_edit
from logitsmith.errors import RequestError
from logitsmith.text import utf8

MAX_DRAFT = 15  # tokens
_LEAST_ODDS = 0.2  # that a draft is right so far; below them, it goes no further
_FIXED_TOKENS = 2  # of a fixed text, after which it is plain how the tokenizer would begin it
_RECENT = 64  # tokens, in which the habits of its syntax are looked for
_COPYING = 4  # tokens in a row that show a reply to be copying a text
_PRIOR_TRIES = 8  # that a rate is worth before any guess has been tried
# How often each kind of guess is taken to be right, until some have been tried.
_PRIORS = {"dictated": 0.99, "fixed": 0.9, "syntax": 0.8, "rejoined": 0.85, "replaced": 0.7} | {
    f"{n}-gram": n / (n + 3) for n in ngrams.LENGTHS
}


class Draft(NamedTuple):
    """Guessed tokens, each with the probability that it and all before it are right."""

    tokens: tuple[int, ...] = ()
    odds: tuple[float, ...] = ()


class Guess(NamedTuple):
    """A token, and the kind of evidence for it.

    Attributes:
        copied: If the reply is copying a text, that text's tokens from this one on.
    """

    token: int
    kind: str
    copied: str = ""


class Acceptance:
    """How often each kind of guess has been right of late.

    A reply has its own rates, which begin as those of all the model's replies, the `shared` ones.
    """

    def __init__(self, shared: "Acceptance | None" = None) -> None:
        self.rates: dict[str, float] = dict(shared.rates if shared else _PRIORS)
        self._shared = shared
        self._least_weight = 0.08 if shared else 0.02
        self._counts = Counter[str]()

    def record(self, kind: str, is_right: bool) -> None:
        self._counts[kind] += 1
        weight = max(1 / (self._counts[kind] + _PRIOR_TRIES), self._least_weight)
        self.rates[kind] += weight * (is_right - self.rates[kind])
        if self._shared:
            self._shared.record(kind, is_right)


class Drafter:
    """Drafts for one reply. It learns from every guess, also from those that no step verified."""

    def __init__(
        self, plan: LocalPlan, reply: LocalReply, sources: str, shared: Acceptance
    ) -> None:
        """`sources` is what `ngrams.sources` gave for the prompt."""
        self._plan = plan
        self._sequence = reply.sequence
        self._checker = reply.checker
        self._guide = reply.guide
        self._acceptance = Acceptance(shared)
        self._context = sources
        self._settled = 0  # of the reply's tokens, which the context has too
        self._open: deque[tuple[int, Guess]] = deque()  # each with its position
        self._edit: Edit | None = None  # the latest place at which it left a copy
        self._has_given_up = False

    def draft(self, room: int) -> Draft:
        """Returns at most `room` tokens to follow the reply."""
        self._open.clear()
        if self._has_given_up:
            return Draft()
        position = len(self._sequence)
        tokens: list[int] = []
        odds: list[float] = []
        so_far = 1.0
        for guess in islice(self._guesses(tokens), max(min(room, MAX_DRAFT), 0)):
            self._open.append((position + len(tokens), guess))
            so_far *= self._acceptance.rates[guess.kind]
            if so_far < _LEAST_ODDS:
                break
            tokens.append(guess.token)
            odds.append(so_far)
        if tokens and self._open[0][1].kind != "dictated":
            try:
                del tokens[self._lawful(tokens) :]
            except RequestError:  # a pattern is too slow, on a text that may never be written
                self._has_given_up = True
                return Draft()
        return Draft(tuple(tokens), tuple(odds[: len(tokens)]))

    def learn(self) -> None:
        """Compares the token that was just drawn with the guess for its position, if any."""
        if not self._open:
            return
        position, guess = self._open.popleft()
        is_right = self._sequence.tokens[position:] == [guess.token]
        self._acceptance.record(guess.kind, is_right)
        if not is_right:
            self._open.clear()
            if guess.copied:
                self._edit = Edit(position, guess.copied)

    def _guesses(self, drafted: list[int]) -> Iterator[Guess]:
        """Yields the next token after `drafted`, to which the caller adds each one."""
        sequence = self._sequence
        vocabulary = self._plan.vocabulary
        position = len(sequence)
        unwritten = sequence.unwritten(position)
        if dictation.is_firm(unwritten):
            text = unwritten.rstrip(b" " + END)[: MAX_DRAFT * 8].decode(errors="ignore")
            yield from (Guess(token, "dictated") for token in vocabulary.encode(text))
            return
        if forced := self._guide.forced(position):
            yield from (Guess(token, "dictated") for token in forced)
            return
        self._context += ngrams.as_text(sequence.tokens[self._settled : sequence.settled])
        self._settled = sequence.settled
        context = self._context + ngrams.as_text(sequence.tokens[self._settled :])
        length, copied = ngrams.lookup(context)
        guess = _from_copy(length, copied)
        if length < _COPYING and (resumed := self._after_edit()):
            guess, copied = resumed
            length = ngrams.LENGTHS[-1]  # if that guess is right, the long copy goes on
        while True:
            if self._plan.has_grammar:
                guess = self._in_grammar(guess, drafted)
            if not guess or guess.token in vocabulary.control_ids:
                return
            yield guess
            length += 1
            copied = copied[1:] if copied[:1] == chr(guess.token) else ""
            if not copied:
                length, copied = ngrams.lookup(context + ngrams.as_text(drafted))
            guess = _from_copy(length, copied)

    def _after_edit(self) -> tuple[Guess, str] | None:
        """Returns a guess and all that is copied from it on, if a copy has just been edited."""
        edit = self._edit
        if not (edit and 0 < len(self._sequence) - edit.position <= LONGEST_EDIT):
            return None
        written = ngrams.as_text(self._sequence.tokens[edit.position :])
        kind, copied = after_edit(edit, written, self._plan.vocabulary)
        return (Guess(ord(copied[0]), kind), copied) if copied else None

    def _in_grammar(self, guess: Guess | None, drafted: list[int]) -> Guess | None:
        """Corrects a guess by the grammar, if one is in force."""
        allowed = self._guide.allowed_after(drafted)
        if allowed is None:
            return guess
        # The last token of a fixed text may take in more, as '":' does the quote after a key.
        spelt = self._plan.vocabulary.encode(self._fixed(drafted, allowed).decode(errors="ignore"))
        if len(spelt) > 1 and allowed[spelt[0]]:
            return Guess(spelt[0], "fixed")
        if np.count_nonzero(allowed) <= NARROW:
            for token in self._usual_syntax(drafted):
                if allowed[token]:
                    return Guess(token, "syntax")
        return guess if guess and guess.token < len(allowed) and allowed[guess.token] else None

    def _fixed(self, drafted: list[int], allowed: Mask | None) -> bytes:
        """Returns the beginning of the text that the grammar fixes after a draft, if it does."""
        pieces = self._plan.vocabulary.pieces
        fixed = b""
        ahead = list(drafted)
        while allowed is not None and 0 < np.count_nonzero(allowed) <= NARROW:
            ways = sorted((pieces[token], token) for token in np.flatnonzero(allowed).tolist())
            longest = [a for a, b in pairwise([*ways, (b"", 0)]) if not b[0].startswith(a[0])]
            fixed += commonprefix([piece for piece, _ in longest]) or b""  # noqa: RUF071
            if len(longest) != 1 or len(ahead) >= len(drafted) + _FIXED_TOKENS:
                break
            ahead.append(longest[0][1])
            allowed = self._guide.allowed_after(ahead)
        return fixed

    def _usual_syntax(self, drafted: list[int]) -> Iterator[int]:
        """Yields punctuation and spacing that the reply has used, the likeliest here first.

        That is what last followed the same characters, and after it the latest punctuation.
        """
        vocabulary = self._plan.vocabulary
        recent = self._sequence.tokens[-_RECENT:] + drafted
        text = vocabulary.decode(recent)
        as_before = vocabulary.encode(ngrams.lookup(text)[1])[:1]
        latest = () if text[-1:].isspace() else reversed(recent)
        for token in chain(as_before, latest):
            if not any(map(str.isalnum, vocabulary[token].text)):
                yield token

    def _lawful(self, tokens: list[int]) -> int:
        """Returns how many of the tokens come before any that a rule is likely to take back."""
        checker = self._checker
        position = len(self._sequence)
        rules = self._plan.parts[checker.last.state.part]
        if not rules.rules:
            return len(tokens)
        with checker.trial():
            for at, token in enumerate(tokens):
                piece = self._plan.vocabulary.pieces[token]
                if not (rules.tokens.mask[token] and utf8.is_valid(checker.last.pending + piece)):
                    return at
                verdict = checker.consume(piece, may_stop=False, strict=True)
                if starts := [m.start for m in verdict.matches if m.entry.effect.keep < 0.5]:
                    return max(checker.piece_at(min(starts)) - position, 0)
        return len(tokens)


def _from_copy(length: int, copied: str) -> Guess | None:
    """Returns the guess that an n-gram of some length gives, which these tokens followed."""
    if not copied:
        return None
    kind = f"{ngrams.LENGTHS[bisect_right(ngrams.LENGTHS, length) - 1]}-gram"
    return Guess(ord(copied[0]), kind, copied if length >= _COPYING else "")
