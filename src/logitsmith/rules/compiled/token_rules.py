"""Adds up what rules do to tokens and characters, one rule after another."""

import numpy as np

from logitsmith import utf8
from logitsmith.arrays import Ids, Logits, Mask
from logitsmith.errors import blame
from logitsmith.matching.character_bias import CharacterBias, Runs
from logitsmith.rules.compiled import selection, spellings
from logitsmith.rules.compiled.boosts import Boost
from logitsmith.rules.compiled.character_filter import Bias, Gate, Limit
from logitsmith.rules.rule import Rule
from logitsmith.vocab.table import TokenTable


class Tally:
    def __init__(self, vocabulary: TokenTable) -> None:
        self.allowed: Mask = np.ones(len(vocabulary), np.bool_)
        self.bias: Logits = np.zeros(len(vocabulary), np.float32)
        self.fixed = np.full(len(vocabulary), np.nan, np.float32)
        self.boosts: list[Boost] = []
        self._vocabulary = vocabulary
        self._limits: list[Limit] = []  # those that exempt tokens; the others make one
        self._allowed_characters: Mask | None = None
        self._named = ""
        self._on_characters: list[Runs] = []
        self._counted: dict[int, list[Runs]] = {}

    def add(self, rule: Rule) -> Ids:
        """Returns the tokens that the rule names or biases."""
        with blame(rule.origin):
            ids = selection.select(rule, self._vocabulary)
            if rule.action == "ban":
                self._ban(rule, ids)
            elif rule.action == "only":
                self._keep_only(rule, ids)
            elif rule.action == "set":
                self.fixed[ids] = selection.values_for(rule, ids, self._vocabulary)
            else:
                ids = self._with_text(rule, ids)
                self.bias[ids] += selection.values_for(rule, ids, self._vocabulary)
            return ids

    def gate(self) -> Gate:
        vocabulary, limits, bias = self._vocabulary, self._limits, None
        if self._allowed_characters is not None:
            limits = [*limits, Limit(self._allowed_characters)]
        if self._on_characters:
            bias = Bias(CharacterBias(self._on_characters), self._counted)
        if limits or bias:
            return Gate(vocabulary, limits, bias, self._named)
        return vocabulary.cache.get(Gate, lambda: Gate(vocabulary), lambda _: 2 << 20)

    def _ban(self, rule: Rule, ids: Ids) -> None:
        self.allowed[ids] = False
        if rule.on_characters:
            self._limit(~rule.code_points())

    def _keep_only(self, rule: Rule, ids: Ids) -> None:
        self._named += "".join(rule.chars)
        kept = np.zeros(len(self._vocabulary), np.bool_)
        kept[ids] = True
        kept[list(self._vocabulary.end_ids)] = True
        if not rule.on_characters:
            self.allowed &= kept
        elif rule.on_tokens:
            self._limits.append(Limit(rule.code_points(), kept))
        else:
            self._limit(rule.code_points())

    def _limit(self, allowed: Mask) -> None:
        before = self._allowed_characters
        self._allowed_characters = allowed if before is None else allowed & before

    def _with_text(self, rule: Rule, ids: Ids) -> Ids:
        """Adds the tokens that a bias on characters or phrases reaches at every step."""
        if rule.on_characters:
            ids = self._with_characters(rule, ids)
        if rule.shift > 0 and (spelt := spellings.boosted_tokens(rule, self._vocabulary)):
            skipped = frozenset((*ids.tolist(), *self._vocabulary.ids_of(b" ")))
            self.boosts.append(Boost(rule.shift, spelt, skipped))
            ids = selection.union(ids, np.array([tokens[0] for tokens in spelt], np.intp))
        return ids

    def _with_characters(self, rule: Rule, ids: Ids) -> Ids:
        chosen, layout = rule.code_points(), utf8.layout_of(self._vocabulary)
        tokens = layout.holding(chosen)
        tokens[ids] = True
        self._on_characters.append(runs := Runs.of(rule.shift, chosen))
        for fragment in layout.fragments:
            if tokens[fragment.id]:
                self._counted.setdefault(fragment.id, []).append(runs)
        return np.flatnonzero(tokens)
