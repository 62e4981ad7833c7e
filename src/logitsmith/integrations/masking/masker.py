"""Rules for engines that only let a processor edit logits: mask what would complete a match."""

import unicodedata
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, repeat
from typing import NamedTuple

import numpy as np
import regex

from logitsmith import utf8
from logitsmith.arrays import Logits
from logitsmith.cache import Cache
from logitsmith.integrations.masking import completions
from logitsmith.integrations.masking.completions import Shifts, lower
from logitsmith.integrations.masking.maskable import as_maskable
from logitsmith.matching import folding
from logitsmith.matching.phrases import Phrases
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.markers import markers_of, rules_on_markers
from logitsmith.rules.compiled.token_rules import token_rules_for
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.table import TokenTable, per_vocabulary

_STATE_BYTES = 4 << 20
_SKIPPED = "\u2064"  # invisible; it stands for a token that the host leaves out of the text
_MARKER = b"\0"  # stands for a reasoning marker that stays in the text; no phrase spans it
_NOTHING = Shifts.of({})
# What a token follows. Denied " Paris", a model writes "ofParis", so a capital begins a word too.
_AT_EDGE, _IN_WORD, _AFTER_LOWER_CASE = range(3)
_WHITESPACE = regex.compile(r"[ \n\t]{2,}")
_HUMP = regex.compile(r"(?<=\p{Ll})\p{Lu}")

# For each set of phrases and each of its tables, the starts of keys that the text ends with.
State = tuple[tuple[int, int, str], ...]


class Edit(NamedTuple):
    """What to do to one row of logits.

    Add `Masker.dense[dense]`, then `shifts`. If `dense` is None, ban all tokens but those.
    """

    dense: int | None
    shifts: Shifts


class Masker:
    """Bans each token that would complete a match, and biases the rest as the rules say.

    An edit depends only on the output so far, so beams and draft tokens need no care.
    """

    def __init__(self, rules: RuleSet, vocabulary: TokenTable) -> None:
        rules = as_maskable(rules)
        constraints = Constraints(rules, vocabulary)
        self.tokens, self.has_bans = constraints.tokens, constraints.has_bans
        self.nbytes = constraints.nbytes + 12 * len(vocabulary) + _STATE_BYTES
        self.ends = sorted(vocabulary.end_ids)
        self._vocabulary = vocabulary
        self._phrases = constraints.matcher.phrases
        self._texts = [completions.texts_of(vocabulary, p.exact) for p in self._phrases]
        self._longest = max((t.longest for p in self._phrases for t in p.tables), default=0)
        self._pieces = _ordinary_pieces(vocabulary)
        self._has_exact = any(phrases.exact for phrases in self._phrases)
        self._states = Cache(_STATE_BYTES)
        # Hosts drop stray bytes, which could join the halves of a word; so text rules forbid them.
        bans_characters = constraints.matcher.characters.surely_allowed is not None
        self._keeps_utf8 = bool(self._phrases) or bans_characters
        self._reads_text = self._keeps_utf8 or any(rule.on_characters for rule in rules)
        constraints.check_first_token(vocabulary.ordinary_or_end)
        self.dense = self._dense()
        self.fixed_ids, self.fixed_values = self.tokens.fixed_ids, self.tokens.fixed_values
        if markers := list(markers_of(vocabulary)):
            self._spare(markers, rules_on_markers(rules, vocabulary))

    def edit(self, generated: Sequence[int]) -> Edit:
        """Returns the edit for the logits that follow the `generated` tokens."""
        rules, shifts = self.tokens, self.tokens.boosts.due(generated)
        text, pending = self._tail(generated) if self._reads_text else ("", b"")
        if pending and self._keeps_utf8:
            return Edit(None, self._inside_character(text, pending, shifts))
        if pending:
            for token, bias in zip(*rules.characters.continuations(pending)[:2], strict=True):
                shifts[token] = shifts.get(token, 0.0) + bias
        if not len(generated):
            shifts |= dict.fromkeys(rules.spared_ends.tolist(), -np.inf)
        completing = _NOTHING
        if state := self._state(text):
            build = partial(self._completing, state)
            completing = self._states.get(state, build, lambda found: 12 * len(found.ids))
        for token, shift in self._reordering(text).items():
            shifts[token] = shifts.get(token, 0.0) + shift
        return Edit(_kind_of_position(text), _summed(completing, shifts))

    def apply(self, logits: Logits, generated: Sequence[int]) -> None:
        """Edits the logits in place. If no token is left, an end token is, and no ban is lifted."""
        rules, (dense, (ids, values)) = self.tokens, self.edit(generated)
        row = logits[: len(self._vocabulary)]
        if len(self.fixed_ids):
            present = self.fixed_ids < len(row)
            at = self.fixed_ids[present]
            row[at] = np.where(row[at] > -np.inf, self.fixed_values[present], -np.inf)
        if len(row) < len(self._vocabulary):
            ids, values = ids[ids < len(row)], values[ids < len(row)]
        if dense is None:
            values = values + row[ids]
            logits.fill(-np.inf)
            row[ids] = values
        else:
            row += self.dense[dense][: len(row)]
            row[ids] += values
        if rules.has_allow_list:
            logits[len(row) :] = -np.inf
        if logits[logits.argmax()] == -np.inf:
            logits[self.ends[:1]] = 0

    def _dense(self) -> list[Logits]:
        """Returns the shifts that depend only on the last character, for each kind of it."""
        rules = self.tokens
        allowed = rules.mask if self._keeps_utf8 else rules.allowed
        shifts = list(np.zeros((3, len(allowed)), np.float32))
        for phrases, texts in zip(self._phrases, self._texts, strict=True):
            for token, entry, needs_edge in completions.within(phrases, texts):
                kinds = [_AT_EDGE] if needs_edge else [_AT_EDGE, _IN_WORD]
                if not needs_edge or texts.bodies[token][0].isupper():
                    kinds.append(_AFTER_LOWER_CASE)
                for kind in kinds:
                    shifts[kind][token] = min(shifts[kind][token], entry.effect.shift)
        return [np.where(allowed, rules.bias + row, np.float32(-np.inf)) for row in shifts]

    def _spare(self, markers: list[int], naming: RuleSet) -> None:
        """Undoes what the rules do to reasoning markers, but for the rules `naming` one."""
        named = token_rules_for(naming, self._vocabulary)
        for bias in self.dense:
            bias[markers] = named.masked_bias[markers]
        others = ~np.isin(self.fixed_ids, markers)
        self.fixed_ids = np.concatenate([self.fixed_ids[others], named.fixed_ids])
        self.fixed_values = np.concatenate([self.fixed_values[others], named.fixed_values])

    def _tail(self, generated: Sequence[int]) -> tuple[str, bytes]:
        """Enough of the text's end to hold the longest key and the character before it."""
        count = self._longest // 3 + 4
        while True:
            data = b"".join(map(self._pieces.get, generated[-count:], repeat(_SKIPPED.encode())))
            text, pending = utf8.split(data, "replace")
            if not self._has_exact:  # runs of whitespace are slow to fold
                text = _WHITESPACE.sub(" ", text)
            if count >= len(generated) or len(folding.fold(text)) > self._longest + 4:
                return text, pending
            count *= 2

    def _state(self, text: str) -> State:
        """Returns the keys that the text has begun."""
        state = []
        for p, phrases in enumerate(self._phrases):
            seen, edges = _as_seen(phrases, text)
            view = phrases.view(seen, 0)
            edges += [] if seen.islower() else [hump.start() for hump in _HUMP.finditer(seen)]
            for t, table in enumerate(phrases.tables):
                starts = (view.text[at:] for at in phrases.beginnings(table, seen, view, edges))
                state += [(p, t, begun) for begun in starts if table.continues(begun)]
        return tuple(state)

    def _completing(self, state: State) -> Shifts:
        """Returns the shifts for the tokens that would finish one of those keys."""
        shifts: dict[int, float] = {}
        for part in state:
            phrases = self._phrases[part[0]]
            table, texts = phrases.tables[part[1]], self._texts[part[0]]
            build = partial(completions.after, table, part[2], texts, phrases.exact)
            lower(shifts, self._states.get(part, build, lambda found: 100 * len(found)))
        return Shifts.of(shifts)

    def _reordering(self, text: str) -> dict[int, float]:
        """Tries the tokens that begin with an accent, which can change how the text folds."""
        last = folding.fold(text[-1:] if text[-1:].isascii() else text)[-1:]
        if not last or not (last == "i" or unicodedata.combining(last)):
            return {}
        marked = ((i, texts.bodies[i]) for texts in self._texts for i in texts.marks)
        return self._tried(text, [m for m in marked if last != "i" or "\u0307" in m[1]])

    def _inside_character(self, text: str, pending: bytes, boosts: dict[int, float]) -> Shifts:
        """Returns the only tokens that may follow some bytes of a character, with shifts."""
        rules, pieces = self.tokens, self._vocabulary.pieces
        ids, biases, banned = rules.characters.continuations(pending)
        shifts = {
            token: rules.bias[token] + bias + boosts.get(token, 0.0)
            for token, bias in zip(ids.tolist(), biases.tolist(), strict=True)
            if rules.allowed[token] and token not in banned
        }
        if self._phrases:
            endings = ((token, utf8.split(pending + pieces[token])[0]) for token in shifts)
            for token, shift in self._tried(text, [e for e in endings if e[1]]).items():
                shifts[token] += shift
        return Shifts.of(shifts)

    def _tried(self, text: str, endings: list[tuple[int, str]]) -> dict[int, float]:
        """Scans the text with each ending: for the few tokens that the index cannot answer for."""
        shifts: dict[int, float] = {}
        for phrases in self._phrases if endings else ():
            seen, edges = _as_seen(phrases, text)
            start = min(phrases.scan(seen, 0, edges).hold, _last_base(seen))
            for token, ending in endings:
                for match in phrases.scan(seen + ending, start, edges).matches:
                    if match.end > len(seen):
                        lower(shifts, {token: match.entry.effect.shift})
        return shifts


def masker_for(rules: RuleSet, vocabulary: TokenTable) -> Masker:
    return vocabulary.cache.get((Masker, rules.parts), lambda: Masker(rules, vocabulary))


@per_vocabulary
def _ordinary_pieces(vocabulary: TokenTable) -> dict[int, bytes]:
    markers, pieces = markers_of(vocabulary), vocabulary.pieces
    return {i: _MARKER if i in markers else pieces[i] for i in vocabulary.ordinary_ids}


def _kind_of_position(text: str) -> int:
    if not text or not folding.in_word(text[-1]):
        return _AT_EDGE
    return _AFTER_LOWER_CASE if text[-1].islower() else _IN_WORD


def _as_seen(phrases: Phrases, text: str) -> tuple[str, list[int]]:
    """Returns the text to search, and the word edges in it at which a token was left out."""
    pieces = text.split(_SKIPPED) if phrases.exact else [text]
    return "".join(pieces), list(accumulate(map(len, pieces[:-1])))


def _last_base(text: str) -> int:
    """Where the last character begins, with its marks."""
    starts = folding.fold_from(text, 0).starts
    return starts[-1] if starts else 0


def _summed(shifts: Shifts, more: dict[int, float]) -> Shifts:
    if not more:
        return shifts
    total = dict(zip(shifts.ids.tolist(), shifts.values.tolist(), strict=True))
    return Shifts.of(total | {token: total.get(token, 0.0) + v for token, v in more.items()})
