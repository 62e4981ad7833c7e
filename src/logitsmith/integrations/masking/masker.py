"""Rules for engines that only let a processor edit logits: mask what would complete a match."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np
import regex

from logitsmith import utf8
from logitsmith.arrays import Logits
from logitsmith.cache import Cache
from logitsmith.errors import RequestError, quote
from logitsmith.integrations.masking import completions
from logitsmith.integrations.masking.completions import Shifts, lower, shift_of
from logitsmith.matching import folding
from logitsmith.matching.phrases import Phrases
from logitsmith.rules.compiled.constraints import compile_rules
from logitsmith.rules.rule import Rule
from logitsmith.vocab.table import TokenTable

_STATE_BYTES = 4 << 20
_SKIPPED = "\u2064"  # invisible; it stands for a token that the host leaves out of the text
_NOTHING = Shifts.of({})
# What a token follows. Denied " Paris", a model writes "ofParis", so a capital begins a word too.
_AT_EDGE, _IN_WORD, _AFTER_LOWER_CASE = range(3)
_WHITESPACE = regex.compile(r"[ \n\t]{2,}")
_HUMP = regex.compile(r"(?<=\p{Ll})\p{Lu}")

# For each set of phrases and each of its tables, the starts of keys that the text ends with.
State = tuple[tuple[int, int, str], ...]


class Edit(NamedTuple):
    """Add `Masker.dense[dense]`, then `shifts`. With no `dense`, ban all but the `shifts`."""

    dense: int | None
    shifts: Shifts


class Masker:
    """An edit depends only on the output so far, so beams and draft tokens need no care."""

    def __init__(self, rules: tuple[Rule, ...], vocabulary: TokenTable) -> None:
        refuse_regex(rules)
        self.controls = controls = compile_rules(rules, vocabulary)
        self.ends = sorted(vocabulary.end_ids)
        self._vocabulary = vocabulary
        self._phrases = controls.matcher.phrases
        self._texts = [completions.texts_of(vocabulary, p.exact) for p in self._phrases]
        self._longest = max((t.longest for p in self._phrases for t in p.tables), default=0)
        self._pieces = vocabulary.cache.get(
            "ordinary_pieces",
            lambda: {token: vocabulary.pieces[token] for token in vocabulary.ordinary_ids},
            lambda pieces: 60 * len(pieces),
        )
        self._has_exact = any(phrases.exact for phrases in self._phrases)
        self._states = Cache(_STATE_BYTES)
        # Hosts drop stray bytes, which could join the halves of a word; so text rules forbid them.
        self._keeps_utf8 = bool(self._phrases or controls.gate.limits)
        self._reads_text = self._keeps_utf8 or any(rule.on_characters for rule in rules)
        controls.check_sayable(vocabulary.ordinary_or_end)
        self.dense = self._dense()

    def edit(self, generated: Sequence[int]) -> Edit:
        controls, shifts = self.controls, self.controls.boosts.due(generated)
        text, pending = self._tail(generated) if self._reads_text else ("", b"")
        if pending and self._keeps_utf8:
            return Edit(None, self._inside_character(text, pending, shifts))
        if pending:
            for token, bias in zip(*controls.gate.inside(pending)[:2], strict=True):
                shifts[token] = shifts.get(token, 0.0) + bias
        if not len(generated):
            shifts |= dict.fromkeys(controls.spared_ends.tolist(), -np.inf)
        completing = _NOTHING
        if state := self._state(text):
            build = partial(self._completing, state)
            completing = self._states.get(state, build, lambda found: 12 * len(found.ids))
        for token, shift in self._reordering(text).items():
            shifts[token] = shifts.get(token, 0.0) + shift
        return Edit(_kind_of_place(text), _summed(completing, shifts))

    def apply(self, logits: Logits, generated: Sequence[int]) -> None:
        """In place. If nothing is left, only an end token is: a ban is never lifted."""
        controls, (dense, (ids, values)) = self.controls, self.edit(generated)
        row = logits[: len(self._vocabulary)]
        if len(controls.fixed_ids):
            present = controls.fixed_ids < len(row)
            at = controls.fixed_ids[present]
            row[at] = np.where(row[at] > -np.inf, controls.fixed_values[present], -np.inf)
        if len(row) < len(self._vocabulary):
            ids, values = ids[ids < len(row)], values[ids < len(row)]
        if dense is None:
            values = values + row[ids]
            logits.fill(-np.inf)
            row[ids] = values
        else:
            row += self.dense[dense][: len(row)]
            row[ids] += values
        if controls.has_allow_list:
            logits[len(row) :] = -np.inf
        if logits[logits.argmax()] == -np.inf:
            logits[self.ends[:1]] = 0

    def _dense(self) -> list[Logits]:
        controls = self.controls
        allowed = controls.sayable if self._keeps_utf8 else controls.allowed
        base = np.where(allowed, controls.bias, np.float32(-np.inf))
        by_place: list[dict[int, float]] = [{}, {}, {}]
        for phrases, texts in zip(self._phrases, self._texts, strict=True):
            for token, entry, needs_edge in completions.within(phrases, texts):
                places = [_AT_EDGE] if needs_edge else [_AT_EDGE, _IN_WORD]
                if not needs_edge or texts.bodies[token][0].isupper():
                    places.append(_AFTER_LOWER_CASE)
                for place in places:
                    lower(by_place[place], {token: shift_of(entry)})
        dense = [base.copy() for _ in by_place]
        for bias, shifts in zip(dense, by_place, strict=True):
            ids, values = Shifts.of(shifts)
            bias[ids] += values
        return dense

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
        state = []
        for p, phrases in enumerate(self._phrases):
            seen = _as_seen(phrases, text)
            view = phrases.view(seen, 0)
            humps = () if seen.islower() else [hump.start() for hump in _HUMP.finditer(seen)]
            for t, table in enumerate(phrases.tables):
                starts = (view.text[at:] for at in phrases.beginnings(table, seen, view, humps))
                state += [(p, t, begun) for begun in starts if table.continues(begun)]
        return tuple(state)

    def _completing(self, state: State) -> Shifts:
        shifts: dict[int, float] = {}
        for part in state:
            phrases = self._phrases[part[0]]
            table, texts = phrases.tables[part[1]], self._texts[part[0]]
            build = partial(completions.after, table, part[2], texts, phrases.exact)
            lower(shifts, self._states.get(part, build, lambda found: 100 * len(found)))
        return Shifts.of(shifts)

    def _reordering(self, text: str) -> dict[int, float]:
        """An accent may sort before the last one, or vanish into an i: try those tokens."""
        last = folding.fold(text[-1:] if text[-1:].isascii() else text)[-1:]
        if not last or not (last == "i" or unicodedata.combining(last)):
            return {}
        marked = ((i, texts.bodies[i]) for texts in self._texts for i in texts.marks)
        return self._tried(text, [m for m in marked if last != "i" or "\u0307" in m[1]])

    def _inside_character(self, text: str, pending: bytes, boosts: dict[int, float]) -> Shifts:
        controls, pieces = self.controls, self._vocabulary.pieces
        ids, biases, banned = controls.gate.inside(pending)
        shifts = {
            token: controls.bias[token] + bias + boosts.get(token, 0.0)
            for token, bias in zip(ids.tolist(), biases.tolist(), strict=True)
            if controls.allowed[token] and token not in banned
        }
        if self._phrases:
            endings = ((token, utf8.split(pending + pieces[token])[0]) for token in shifts)
            for token, shift in self._tried(text, [e for e in endings if e[1]]).items():
                shifts[token] += shift
        return Shifts.of(shifts)

    def _tried(self, text: str, endings: list[tuple[int, str]]) -> dict[int, float]:
        """The slow way, for the few tokens that the index cannot answer for."""
        shifts: dict[int, float] = {}
        for phrases in self._phrases if endings else ():
            seen = _as_seen(phrases, text)
            start = min(phrases.scan(seen, 0).hold, _last_base(seen))
            for token, ending in endings:
                for match in phrases.scan(seen + ending, start).matches:
                    if match.end > len(seen):
                        lower(shifts, {token: shift_of(match.entry)})
        return shifts


def masker_for(rules: tuple[Rule, ...], vocabulary: TokenTable) -> Masker:
    return vocabulary.cache.get(
        (Masker, rules),
        lambda: Masker(rules, vocabulary),
        lambda masker: masker.controls.footprint() + 12 * len(vocabulary) + _STATE_BYTES,
    )


def refuse_regex(rules: Iterable[Rule]) -> None:
    if rule := next((rule for rule in rules if rule.regex), None):
        raise RequestError(
            f"{rule.origin}: the regex {quote(rule.regex[0])} needs rewinding, which a processor "
            "cannot do. List its texts under words, or use logitsmith's own engine.",
            param=rule.origin,
        )


def _kind_of_place(text: str) -> int:
    if not text or not folding.in_word(text[-1]):
        return _AT_EDGE
    return _AFTER_LOWER_CASE if text[-1].islower() else _IN_WORD


def _as_seen(phrases: Phrases, text: str) -> str:
    return text.replace(_SKIPPED, "") if phrases.exact else text


def _last_base(text: str) -> int:
    """Where the last character begins, with its marks."""
    starts = folding.fold_from(text, 0).starts
    return starts[-1] if starts else 0


def _summed(shifts: Shifts, more: dict[int, float]) -> Shifts:
    if not more:
        return shifts
    total = dict(zip(shifts.ids.tolist(), shifts.values.tolist(), strict=True))
    return Shifts.of(total | {token: total.get(token, 0.0) + v for token, v in more.items()})
