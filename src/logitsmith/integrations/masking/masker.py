"""Rules for engines that only let a processor edit logits: mask what would complete a match."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, repeat
from typing import NamedTuple

import numpy as np
import regex

from logitsmith.arrays import Logits
from logitsmith.cache import Cache
from logitsmith.checking.finders import readings
from logitsmith.checking.finders.phrases import Phrases
from logitsmith.integrations.masking import completions
from logitsmith.integrations.masking.completions import Shifts, lower
from logitsmith.integrations.masking.maskable import as_maskable, with_excerpts
from logitsmith.integrations.masking.mixing import Mixing, first_word
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.markers import markers_of, rules_on_markers
from logitsmith.rules.compiled.token_rules import token_rules_for
from logitsmith.rules.rule_set import RuleSet
from logitsmith.text import folding, markup, utf8
from logitsmith.vocab.table import TokenTable, per_vocabulary

_STATE_BYTES = 4 << 20
_LONGEST_WORD = 1024  # tokens, in which a letter of another script is still noticed
_SKIPPED = "\u2064"  # invisible; it stands for a token that the host leaves out of the text
_MARKER = b"\0"  # stands for a reasoning marker that stays in the text; no phrase spans it
_NOTHING = Shifts.of({})
# What a token follows. Denied " Paris", a model writes "ofParis", so a capital begins a word too.
_AT_EDGE = 0
_IN_WORD = 1
_AFTER_LOWER_CASE = 2
_WHITESPACE = regex.compile(r"[ \n\t]{2,}")
_HUMP = regex.compile(r"(?<=\p{Ll})\p{Lu}")

# What can follow a mark at the text's end, and so decide whether it is one.
_AFTER_MARK = (" ", "0")


class _Beginning(NamedTuple):
    """The beginning of a key, with which the text ends."""

    phrases: int  # the number of a set of phrases
    table: int  # the number of one of its tables
    begun: str
    written: str  # the same, but if only another reading of the text has it, the text's own end


State = tuple[_Beginning, ...]


class LogitsEdit(NamedTuple):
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
        rules = with_excerpts(as_maskable(rules))
        constraints = Constraints(rules, vocabulary)
        self.tokens = constraints.tokens
        self.has_bans = constraints.has_bans
        self.nbytes = constraints.nbytes + 12 * len(vocabulary) + _STATE_BYTES
        self.ends = sorted(vocabulary.end_ids)
        self._vocabulary = vocabulary
        self._phrases = constraints.matcher.phrases
        self._texts = [completions.texts_of(vocabulary, p.exact) for p in self._phrases]
        self._other_texts = [completions.other_texts_of(vocabulary, p) for p in self._phrases]
        self._mixings = [
            Mixing(phrases, vocabulary, others)
            for phrases, others in zip(self._phrases, self._other_texts, strict=True)
            if not phrases.exact
        ]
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
        self.fixed_ids = self.tokens.fixed_ids
        self.fixed_values = self.tokens.fixed_values
        markers = list(markers_of(vocabulary))
        if markers:
            self._spare(markers, rules_on_markers(rules, vocabulary))

    def edit(self, generated: Sequence[int]) -> LogitsEdit:
        """Returns the edit for the logits that follow the `generated` tokens."""
        rules = self.tokens
        shifts = rules.boosts.due(generated)
        text, pending = self._tail(generated) if self._reads_text else ("", b"")
        if pending and self._keeps_utf8:
            return LogitsEdit(None, self._inside_character(text, pending, shifts))
        if pending:
            ids, biases, _ = rules.characters.continuations(pending)
            for token, bias in zip(ids, biases, strict=True):
                shifts[token] = shifts.get(token, 0.0) + bias
        if not len(generated):
            shifts |= dict.fromkeys(rules.spared_ends.tolist(), -np.inf)
        completing = _NOTHING
        state = self._state(text)
        if state:
            build = partial(self._completing, state)
            completing = self._states.get(state, build, lambda found: 12 * len(found.ids))
        scanned = self._reordering(text)
        for mixing in self._mixings:
            lower(scanned, mixing.shifts_after(text))
        for token, shift in scanned.items():
            shifts[token] = shifts.get(token, 0.0) + shift
        return LogitsEdit(_kind_of_position(text), _summed(completing, shifts))

    def apply(self, logits: Logits, generated: Sequence[int]) -> None:
        """Edits the logits in place. If no token is left, an end token is, and no ban is lifted."""
        dense, shifts = self.edit(generated)
        ids, values = shifts
        row = logits[: len(self._vocabulary)]
        if len(self.fixed_ids):
            present = self.fixed_ids < len(row)
            at = self.fixed_ids[present]
            row[at] = np.where(row[at] > -np.inf, self.fixed_values[present], -np.inf)
        if len(row) < len(self._vocabulary):
            values = values[ids < len(row)]
            ids = ids[ids < len(row)]
        if dense is None:
            values = values + row[ids]
            logits.fill(-np.inf)
            row[ids] = values
        else:
            row += self.dense[dense][: len(row)]
            row[ids] += values
        if self.tokens.has_allow_list:
            logits[len(row) :] = -np.inf
        if logits[logits.argmax()] == -np.inf:
            logits[self.ends[:1]] = 0

    def _dense(self) -> list[Logits]:
        """Returns the shifts that depend only on the last character, for each kind of it."""
        rules = self.tokens
        allowed = rules.mask if self._keeps_utf8 else rules.allowed
        shifts = list(np.zeros((3, len(allowed)), np.float32))
        for phrases, texts, others in zip(
            self._phrases, self._texts, self._other_texts, strict=True
        ):
            for token, entry, needs_edge in completions.within(phrases, texts, others):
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
        """Returns enough of the text's end to hold the longest key, and all of its first word."""
        count = self._longest // 3 + 4
        while True:
            data = b"".join(map(self._pieces.get, generated[-count:], repeat(_SKIPPED.encode())))
            text, pending = utf8.split(data, "replace")
            if not self._has_exact:  # runs of whitespace are slow to fold
                text = _WHITESPACE.sub(" ", text)
            if count >= len(generated):
                return text, pending
            whole_words = text if count >= _LONGEST_WORD else _without_first_word(text)
            if len(folding.fold(markup.without_possible_marks(whole_words))) > self._longest + 4:
                return text, pending
            count *= 2

    def _state(self, text: str) -> State:
        """Returns the keys that the text has begun."""
        state = []
        for index, phrases in enumerate(self._phrases):
            seen, edges = _as_seen(phrases, text)
            if not seen.islower():
                edges += [hump.start() for hump in _HUMP.finditer(seen)]
            as_written = list(_keys_begun(phrases, seen, edges))
            state += [_Beginning(index, table, begun, begun) for table, begun, _ in as_written]
            for reading in _other_readings(phrases, seen):
                for table, begun, start in _keys_begun(phrases, reading, edges):
                    if (table, begun, start) not in as_written:
                        written = seen[readings.word_start(seen, start) :]
                        state.append(_Beginning(index, table, begun, written))
        return tuple(dict.fromkeys(state))

    def _completing(self, state: State) -> Shifts:
        """Returns the shifts for the tokens that would finish one of those keys."""
        shifts: dict[int, float] = {}
        for beginning in state:
            build = partial(self._finishing, beginning)
            lower(shifts, self._states.get(beginning, build, lambda found: 100 * len(found)))
        return Shifts.of(shifts)

    def _finishing(self, beginning: _Beginning) -> dict[int, float]:
        """Returns the shifts for the tokens that would finish a key with one beginning.

        Where markup or look-alikes have a part, the indexes only name suspects, which are scanned.
        """
        phrases = self._phrases[beginning.phrases]
        table = phrases.tables[beginning.table]
        texts = self._texts[beginning.phrases]
        shifts = completions.after(table, beginning.begun, texts, phrases.exact)
        suspects: set[int] = set()
        if beginning.written != beginning.begun:
            suspects.update(shifts)
            shifts = {}
        for others in self._other_texts[beginning.phrases]:
            suspects.update(completions.after(table, beginning.begun, others, phrases.exact))
        for token in suspects - shifts.keys():
            for match in phrases.scan(beginning.written + texts.bodies[token], 0).matches:
                is_in_table = match.entry.is_word == table.words
                if is_in_table and match.start < len(beginning.written) < match.end:
                    lower(shifts, {token: match.entry.effect.shift})
        return shifts

    def _reordering(self, text: str) -> dict[int, float]:
        """Tries the tokens that begin with an accent, which can change how the text folds."""
        is_plain = text[-1:].isascii() and not markup.has_any(text[-1:])
        last = folding.fold(text[-1:] if is_plain else markup.without_possible_marks(text))[-1:]
        if not last or not (last == "i" or unicodedata.combining(last)):
            return {}
        endings = {}
        for texts, others in zip(self._texts, self._other_texts, strict=True):
            for index in (texts, *others):
                for token in index.marks:
                    if last != "i" or "\u0307" in texts.bodies[token]:
                        endings[token] = texts.bodies[token]
        return self._tried(text, list(endings.items()))

    def _inside_character(self, text: str, pending: bytes, boosts: dict[int, float]) -> Shifts:
        """Returns the only tokens that may follow some bytes of a character, with shifts."""
        rules = self.tokens
        pieces = self._vocabulary.pieces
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
        if not endings:
            return shifts
        for phrases in self._phrases:
            seen, edges = _as_seen(phrases, text)
            hold, found = phrases.scan(seen, 0, edges)
            known = {(match.start, match.end) for match in found}
            start = min(hold, _last_base(seen))
            for token, ending in endings:
                for match in phrases.scan(seen + ending, start, edges).matches:
                    if (match.start, match.end) not in known:
                        lower(shifts, {token: match.entry.effect.shift})
        return shifts


def masker_for(rules: RuleSet, vocabulary: TokenTable) -> Masker:
    return vocabulary.cache.get((Masker, rules.parts), lambda: Masker(rules, vocabulary))


@per_vocabulary
def _ordinary_pieces(vocabulary: TokenTable) -> dict[int, bytes]:
    markers = markers_of(vocabulary)
    pieces = vocabulary.pieces
    return {i: _MARKER if i in markers else pieces[i] for i in vocabulary.ordinary_ids}


def _without_first_word(text: str) -> str:
    return text[len(first_word(text)) :]


def _kind_of_position(text: str) -> int:
    if not text or not folding.in_word(text[-1]):
        return _AT_EDGE
    return _AFTER_LOWER_CASE if text[-1].islower() else _IN_WORD


def _as_seen(phrases: Phrases, text: str) -> tuple[str, list[int]]:
    """Returns the text to search, and the word edges in it at which a token was left out."""
    pieces = text.split(_SKIPPED) if phrases.exact else [text]
    return "".join(pieces), list(accumulate(map(len, pieces[:-1])))


def _keys_begun(phrases: Phrases, text: str, edges: list[int]) -> Iterator[tuple[int, str, int]]:
    """Yields each beginning of a key that the text ends with, its table's number and its start."""
    view = phrases.view(text, 0)
    for number, table in enumerate(phrases.tables):
        for at in phrases.beginnings(table, text, view, edges):
            if table.continues(view.text[at:]):
                yield number, view.text[at:], view.starts[at]


def _other_readings(phrases: Phrases, text: str) -> list[str]:
    """Returns the other readings that the text has, or could have once a token follows."""
    if phrases.exact:
        return []
    followers = [""]
    if markup.has_any(text[-1:]):
        followers += _AFTER_MARK
    found = []
    for follower in followers:
        for reading in readings.other_readings(text + follower, 0, phrases.alphabets):
            found.append(reading.text[: len(text)])
    return list(dict.fromkeys(found))


def _last_base(text: str) -> int:
    """Returns where the last character begins, with its marks."""
    starts = folding.fold_from(text, 0).starts
    return starts[-1] if starts else 0


def _summed(shifts: Shifts, more: dict[int, float]) -> Shifts:
    if not more:
        return shifts
    total = dict(zip(shifts.ids.tolist(), shifts.values.tolist(), strict=True))
    return Shifts.of(total | {token: total.get(token, 0.0) + v for token, v in more.items()})
