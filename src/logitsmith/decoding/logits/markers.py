"""Which tokens spell a marker. Rules spare them, unless they name them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from logitsmith.arrays import Ids
from logitsmith.formats.markers import TAG
from logitsmith.formats.sections import State
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.markers import blocks_marker
from logitsmith.rules.compiled.token_rules import TokenRules, token_rules_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.table import TokenTable


class Onward(NamedTuple):
    """The tokens that begin a marker at some place, or go on with one."""

    ids: Ids
    is_forced: bool  # whether nothing else can come there


class MarkerTokens:
    """The markers' tokens under one request's rules."""

    def __init__(self, constraints: Constraints) -> None:
        self._constraints = constraints
        self._vocabulary = constraints.vocabulary
        self._onward: dict[tuple[State, bytes, bool, bool], Onward] = {}
        self._named: TokenRules | None = None

    @property
    def named(self) -> TokenRules:
        """The rules that name tokens one by one. They apply to markers too, in every part."""
        if self._named is None:
            naming = (r for r in self._constraints.tokens.selected if r.action != "only")
            kept = (
                Rule(
                    r.action, r.value, ids=r.ids, tokens=r.tokens, pieces=r.pieces, origin=r.origin
                )
                for r in naming
                if r.ids or r.tokens or r.pieces
            )
            self._named = token_rules_for(RuleSet(kept), self._vocabulary)
        return self._named

    def is_blocked(self, marker: str) -> bool:
        """Whether a ban names a marker, by its token or by its whole spelling."""
        return names_marker(self._constraints.rules, marker, self._vocabulary)

    def onward(self, state: State, held: bytes, *, is_first: bool, may_skip: bool) -> Onward:
        """Returns the tokens that may come after the `held` beginning of a marker.

        Args:
            state: Of the open section.
            held: The text after the last that is surely the section's.
            is_first: Whether the section has no text yet.
            may_skip: Whether the spacing that follows a marker is due.
        """
        key = (state, held, is_first, may_skip)
        if key not in self._onward:
            self._onward[key] = self._find_onward(*key)
        return self._onward[key]

    def spell(self, text: str) -> list[int]:
        """Returns the tokens in which a model would write markers."""
        vocabulary = self._vocabulary
        data = text.encode()
        ids: list[int] = []
        done = 0
        for start, token in tags_in(text, vocabulary).items():
            ids += [*vocabulary.encode(data[done:start].decode()), token]
            done = start + len(vocabulary.pieces[token])
        return ids + vocabulary.encode(data[done:].decode())

    def _find_onward(self, state: State, held: bytes, is_first: bool, may_skip: bool) -> Onward:
        markers = [*state.first, *state.exits] if is_first else state.exits
        has_control = self._vocabulary.control_names.search(held.decode(errors="ignore"))
        is_forced = not state.in_call and (not state.part or bool(has_control))
        ids: set[int] = set()
        for marker in markers:
            if marker.encode().startswith(held):
                ids.update(self._continuing(marker, len(held), may_overrun=is_forced))
        if may_skip and "\n" in state.skips:
            ids.update(self._vocabulary.ids_of(b"\n"), self._vocabulary.ids_of(b"\n\n"))
        return Onward(np.array(sorted(ids), np.intp), is_forced)

    def _continuing(self, marker: str, done: int, *, may_overrun: bool) -> Iterator[int]:
        """Yields the tokens that can follow the first `done` bytes. A tag comes only whole."""
        vocabulary = self._vocabulary
        data = marker.encode()
        tags = tags_in(marker, vocabulary)
        if done in tags:
            yield tags[done]
            return
        end = min((start for start in tags if start > done), default=len(data))
        for length in range(done + 1, end + 1):
            yield from vocabulary.ids_of(data[done:length])
        if may_overrun and end == len(data):  # as `",` may after a tool's name
            longer = vocabulary.starting_with(data[done:]).tolist()
            yield from (token for token in longer if vocabulary.pieces[token].isascii())


def names_marker(rules: RuleSet, marker: str, vocabulary: TokenTable) -> bool:
    """Whether one of the rules blocks a marker, or a tag in it."""
    spellings = {marker.strip(), *TAG.findall(marker)}
    return any(blocks_marker(rules, spelling, vocabulary) for spelling in spellings)


def tags_in(text: str, vocabulary: TokenTable) -> dict[int, int]:
    """Returns the tokens that are each a whole tag of the text, such as `</think>`, by byte."""
    found = [*vocabulary.control_names.finditer(text), *TAG.finditer(text)]
    named = ((text[: tag.start()], vocabulary.ids_of(tag[0].encode())) for tag in found)
    return dict(sorted((len(before.encode()), ids[-1]) for before, ids in named if ids))
