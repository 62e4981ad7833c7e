"""Compiles rules, for one vocabulary, into the arrays and matchers that each step applies."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from logitsmith.arrays import NO_IDS, Ids, Logits, Mask
from logitsmith.errors import RequestError
from logitsmith.matching import characters
from logitsmith.matching.matcher import matcher_for
from logitsmith.pacing import paced
from logitsmith.rules.compiled import selection, spellings
from logitsmith.rules.compiled.boosts import Boosts
from logitsmith.rules.compiled.token_rules import Tally
from logitsmith.rules.rule import Rule, footprint
from logitsmith.vocab.table import TokenTable

_FEW = 32  # tokens, whose texts are worth judging one by one


class Controls:
    """Read-only once built, and shared by every reply under the same rules."""

    def __init__(self, rules: tuple[Rule, ...], vocabulary: TokenTable) -> None:
        self.rules = rules
        self.vocabulary = vocabulary
        self.matcher = matcher_for(rules)
        self.has_allow_list = any(rule.action == "only" for rule in rules)
        self.has_bans = self.has_allow_list or any(rule.action == "ban" for rule in rules)
        self.on_tokens = [index for index, rule in enumerate(rules) if _has_tokens(rule)]
        self.selected = [NO_IDS] * len(rules)  # the tokens that each names or biases
        tally = Tally(vocabulary)
        for index in paced(self.on_tokens):
            self.selected[index] = tally.add(rules[index])

        self.gate = tally.gate()
        self.allowed = tally.allowed  # by the token selectors
        self.bias = tally.bias
        self.gate.add_bias_of_beginnings(self.bias)
        self.fixed_ids = np.flatnonzero(~np.isnan(tally.fixed))
        self.fixed_values = tally.fixed[self.fixed_ids]
        self.boosts = Boosts(tally.boosts)
        self.soft_bias = self._soft_bias()

    def apply(self, raw: Logits, logits: Logits, generated: Sequence[int], pending: bytes) -> None:
        """Writes `raw` under the biases and the bans to `logits`, in one pass where it can."""
        if pending:
            self.apply_biases(raw, logits, generated, pending)
            self.apply_bans(logits, pending)
        else:
            self._add_to(raw, self._bias_and_bans, logits, generated)

    def apply_biases(
        self, raw: Logits, logits: Logits, generated: Sequence[int], pending: bytes
    ) -> None:
        self._add_to(raw, self.bias, logits, generated)
        if pending and self.gate.bias:
            ids, bias, _ = self.gate.inside(pending)
            # A negative one would leave junk to finish it with, so that calls for a rewind.
            logits[ids] += np.maximum(bias, 0)

    def apply_bans(self, logits: Logits, pending: bytes) -> None:
        """Inside a character, its banned completions stay: drawing one calls for a rewind."""
        if pending:
            ids = self.gate.inside(pending).ids
            ids = ids[self.allowed[ids]]
            kept = logits[ids]
            logits.fill(-np.inf)
            logits[ids] = kept
        else:
            np.putmask(logits, ~self.sayable, -np.inf)

    @cached_property
    def sayable(self) -> Mask:
        """The tokens allowed between characters."""
        return self.allowed & self.gate.between_characters

    @cached_property
    def spared_ends(self) -> Ids:
        """The end tokens that an allow-list leaves without naming them.

        They cannot come first: who allows "Yes" and "No" does not want an empty reply.
        """
        pairs = ((self.rules[index], self.selected[index]) for index in self.on_tokens)
        named = selection.union(*(ids for rule, ids in pairs if rule.action == "only"))
        ends = np.array(sorted(self.vocabulary.end_ids) if self.has_allow_list else [], np.intp)
        return np.setdiff1d(ends, named)

    @cached_property
    def limited_characters(self) -> str:
        """What the rules name, to stand for a character that was stopped before it was whole."""
        against = (rule for rule in self.rules if rule.shift < 0 or rule.action == "only")
        return ", ".join(name for rule in against for name in rule.classes + rule.chars)[:60]

    def check_sayable(self, speakable: Mask, *, one_token: bool = False) -> None:
        """Refuses rules that leave a reply nothing to begin with but an end that they spared."""
        left = self.sayable & speakable
        left[self.spared_ends if self.has_allow_list else list(self.vocabulary.end_ids)] = False
        if np.count_nonzero(left) <= _FEW and self._are_banned_texts(left, one_token):
            origins = dict.fromkeys(r.origin for r in self.rules if r.action in ("ban", "only"))
            raise RequestError(
                f"No token is left to say under {' and '.join(list(origins)[:8])}. Allow more or "
                "ban less; explain shows what each rule selects.",
                param=next(iter(origins), "rules"),
                code="no_token_left",
            )

    def footprint(self) -> int:
        arrays = 16 * len(self.vocabulary) + sum(self.selected[i].nbytes for i in self.on_tokens)
        gate = 2 * characters.CODE_POINTS * len(self.gate.limits)
        gate += self.gate.bias.characters.nbytes if self.gate.bias else 0
        rules = footprint(self.rules) + self.matcher.size
        return arrays + gate + rules + self.boosts.footprint()

    @cached_property
    def _bias_and_bans(self) -> Logits:
        return np.where(self.sayable, self.bias, np.float32(-np.inf))

    def _are_banned_texts(self, tokens: Mask, one_token: bool) -> bool:
        """Whether each is a banned phrase, however the others might continue it."""
        ids = np.flatnonzero(tokens).tolist()
        texts = [self.vocabulary[token].text for token in ids]
        if "\ufffd" in "".join(texts) or self.vocabulary.end_ids.intersection(ids):
            return False
        followers = [""] if one_token else {"", *(text[0] for text in texts)}
        return all(
            any(
                not match.entry.keep and match.end <= len(text)
                for phrases in self.matcher.phrases
                for match in phrases.scan(text + follower, 0).matches
            )
            for text in texts
            for follower in followers
        )

    def _add_to(self, raw: Logits, bias: Logits, logits: Logits, generated: Sequence[int]) -> None:
        np.add(raw, bias, out=logits)
        if len(self.fixed_ids):
            logits[self.fixed_ids] = self.fixed_values + bias[self.fixed_ids]
        if self.boosts:
            for token, value in self.boosts.due(generated).items():
                logits[token] += value

    def _soft_bias(self) -> Logits | None:
        """The soft phrases as plain token biases, for when they may no longer rewind."""
        if not self.matcher.has_soft:
            return None
        return self.vocabulary.cache.get(
            (self.matcher.identity, "soft"),
            lambda: spellings.as_token_biases(self.matcher, self.vocabulary),
            lambda bias: bias.nbytes,
        )


def compile_rules(rules: tuple[Rule, ...], vocabulary: TokenTable) -> Controls:
    return vocabulary.cache.get(rules, lambda: Controls(rules, vocabulary), Controls.footprint)


def _has_tokens(rule: Rule) -> bool:
    return rule.on_tokens or rule.on_characters or rule.shift > 0
