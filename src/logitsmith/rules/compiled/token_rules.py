"""Compiles the rules that act on logits into arrays over one vocabulary."""

from functools import cached_property

import numpy as np

from logitsmith.arrays import NO_IDS, Ids, Logits, Mask
from logitsmith.checking.finders.character_bias import Runs
from logitsmith.errors import blame
from logitsmith.pacing import paced
from logitsmith.rules.actions.table import is_goal
from logitsmith.rules.compiled import selection, spellings
from logitsmith.rules.compiled.boosts import Boost, Boosts
from logitsmith.rules.compiled.character_filter import AllowList, CharacterFilter, utf8_filter
from logitsmith.rules.compiled.text_rules import character_rules_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.fragments import characters_of
from logitsmith.vocab.table import TokenTable


class TokenRules:
    """What rules do to each token's logit. It is read-only once built, so replies share it.

    Attributes:
        selected: For each rule, the tokens that it names or biases at every step.
        allowed: The tokens that no ban or allow-list takes out by its token selectors.
        bias: The sum of all `add` and `scale` rules.
        fixed_ids: The tokens of `set` rules. Their logits become `fixed_values`.
        boosts: The biases that depend on the tokens before.
        characters: Which tokens the rules on characters leave.
        spared_ends: The end tokens that an allow-list leaves without naming them. They cannot
            come first, since who allows "Yes" and "No" does not want an empty reply.
    """

    def __init__(self, rules: RuleSet, vocabulary: TokenTable) -> None:
        self.selected: dict[Rule, Ids] = {}
        self.allowed: Mask = np.ones(len(vocabulary), np.bool_)
        self.bias: Logits = np.zeros(len(vocabulary), np.float32)
        self._vocabulary = vocabulary
        self._fixed = np.full(len(vocabulary), np.nan, np.float32)
        self._boosts: list[Boost] = []
        self._allow_lists: list[AllowList] = []
        self._counted: dict[int, list[Runs]] = {}  # the biases that a token has already
        for rule in paced(rules):
            with blame(rule.origin):
                self.selected[rule] = self._add(rule)

        only = [rule for rule in rules if rule.action == "only"]
        self.has_allow_list = bool(only)
        named = selection.union(*(self.selected[rule] for rule in only))
        self.spared_ends: Ids = np.setdiff1d(vocabulary.ends, named) if only else NO_IDS
        self.characters = utf8_filter(vocabulary)
        if summed := character_rules_for(rules):
            listed = "".join(text for rule in only for text in rule.chars)
            self.characters = CharacterFilter(
                vocabulary, summed, self._allow_lists, self._counted, listed
            )
        self.characters.add_bias_of_beginnings(self.bias)
        self.fixed_ids = np.flatnonzero(~np.isnan(self._fixed))
        self.fixed_values = self._fixed[self.fixed_ids]
        self.boosts = Boosts(self._boosts)
        arrays = 20 * len(vocabulary) + sum(ids.nbytes for ids in self.selected.values())
        self.nbytes = arrays + rules.nbytes + self.characters.nbytes + self.boosts.nbytes

    @cached_property
    def mask(self) -> Mask:
        """The tokens that may follow a whole character."""
        return self.allowed & self.characters.after_character

    @cached_property
    def masked_bias(self) -> Logits:
        """`bias`, with -inf outside `mask`."""
        return np.where(self.mask, self.bias, np.float32(-np.inf))

    @cached_property
    def has_biases(self) -> bool:
        return bool(self.bias.any())

    @cached_property
    def may_raise(self) -> bool:
        """Whether a token can get a higher logit than the model gave it."""
        return bool(len(self.fixed_ids) or self._boosts or self.bias.max() > 0)

    def bias_without(self, suppressed: Ids) -> Logits:
        """Returns `masked_bias`, with -inf for some further tokens. Requests share it."""

        def build() -> Logits:
            bias = self.masked_bias.copy()
            bias[suppressed] = -np.inf
            return bias

        return self._vocabulary.cache.get((self, suppressed.tobytes()), build, self._weigh)

    def _weigh(self, bias: Logits) -> int:
        """The key of a cached bias keeps these rules alive."""
        return bias.nbytes + self.nbytes

    def _add(self, rule: Rule) -> Ids:
        """Applies one rule to the arrays, and returns its entry in `selected`."""
        vocabulary = self._vocabulary
        ids = selection.select(rule, vocabulary)
        if rule.action == "ban":
            self.allowed[ids] = False
        elif rule.action == "only":
            self._keep_only(rule, ids)
        elif rule.action == "set":
            self._fixed[ids] = selection.values_for(rule, ids, vocabulary)
        else:
            if rule.on_characters:
                self._note_fragments(rule, ids)
            spelt = spellings.boosted_tokens(rule, vocabulary) if rule.shift > 0 else []
            if spelt:
                skipped = frozenset((*ids.tolist(), *vocabulary.ids_of(b" ")))
                self._boosts.append(Boost(rule.shift, spelt, skipped))
                ids = selection.union(ids, [tokens[0] for tokens in spelt])
            self.bias[ids] += selection.values_for(rule, ids, vocabulary)
        return ids

    def _keep_only(self, rule: Rule, ids: Ids) -> None:
        kept = np.zeros(len(self._vocabulary), np.bool_)
        kept[ids] = True
        kept[self._vocabulary.ends] = True
        if not rule.on_characters:
            self.allowed &= kept
        elif rule.on_tokens:
            self._allow_lists.append(AllowList(rule.code_points(), kept))

    def _note_fragments(self, rule: Rule, ids: Ids) -> None:
        """A token that has the rule's bias must not get it again for a character that it begins."""
        runs = Runs.of(rule.shift, rule.code_points())
        fragments = [fragment.id for fragment in characters_of(self._vocabulary).fragments]
        for token in np.intersect1d(fragments, ids).tolist():
            self._counted.setdefault(token, []).append(runs)


def token_rules_for(rules: RuleSet, vocabulary: TokenTable) -> TokenRules:
    """Cached by just the rules that act on logits, so a new banned word does not rebuild it."""
    chosen = token_rules_in(rules)
    return vocabulary.cache.get((TokenRules, chosen.parts), lambda: TokenRules(chosen, vocabulary))


def token_rules_in(rules: RuleSet) -> RuleSet:
    """Returns the rules that act on logits."""
    return rules.where(_acts_on_logits)


def _acts_on_logits(rule: Rule) -> bool:
    if rule.writes() or rule.names_kinds or is_goal(rule):
        return False
    return rule.on_tokens or rule.on_characters or rule.shift > 0
