"""A request's rules, compiled: one half acts on logits, and the other judges the text."""

from functools import reduce

import numpy as np

from logitsmith.api.parts import Part, ScopeName
from logitsmith.arrays import Logits, Mask
from logitsmith.checking.disclosure import is_visible
from logitsmith.checking.match import covers
from logitsmith.errors import RequestError
from logitsmith.rules.compiled import spellings
from logitsmith.rules.compiled.conflicts import check_values
from logitsmith.rules.compiled.forms import with_forms
from logitsmith.rules.compiled.goals import goals_for
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.compiled.token_rules import TokenRules, token_rules_for
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.table import TokenTable

_FEW = 32  # tokens, whose texts are worth judging one by one


class Constraints:
    """Rules for one vocabulary. Both halves come from caches, so making one again is cheap.

    Attributes:
        rules: Those given, with their words' forms.
        tokens: The masks and biases, which apply before a token is drawn.
        matcher: The phrases, patterns and characters, which are looked for after.
        goals: What judges the answer as a whole.
    """

    def __init__(self, rules: RuleSet, vocabulary: TokenTable) -> None:
        rules = with_forms(rules)
        self.rules = rules
        self.vocabulary = vocabulary
        self.matcher = matcher_for(rules)
        self.tokens = token_rules_for(rules, vocabulary)
        check_values(rules)
        self.goals = goals_for(rules)
        self.has_bans = rules.has(Rule.restricts)
        self.nbytes = self.tokens.nbytes + 4 * rules.nbytes
        # Made now, because a reply that needs them would hold up the engine's thread.
        thinned = self.matcher.phrases if rules.has(Rule.thins) else ()
        self._soft_biases = [(p.reach, spellings.as_token_biases(p, vocabulary)) for p in thinned]

    def in_part(self, part: Part) -> "Constraints":
        """Returns those of the rules that cover one part of a reply."""
        rules = self.rules.in_part(part)
        return self if rules is self.rules else Constraints(rules, self.vocabulary)

    def soft_bias(self, part: Part | None, region: ScopeName) -> Logits | float:
        """Returns the thinned phrases that are one token, as a bias for when rewinds are spent."""
        biases = [
            bias
            for reach, bias in self._soft_biases
            if covers(reach, region) or (part and covers(reach, part))
        ]
        return reduce(np.minimum, biases) if biases else 0.0

    def without_characters(self) -> TokenRules:
        """Returns the token rules as they would be if no rule had `chars` or `classes`."""
        kept = (r for r in self.tokens.selected if not (r.action == "only" and r.on_characters))
        rules = RuleSet(rule._replace(chars=(), classes=()) for rule in kept)
        return token_rules_for(rules, self.vocabulary)

    def character_names(self) -> str:
        """Returns what the rules are against, to name a character that was stopped half written."""
        visible = filter(is_visible, self.tokens.selected)
        against = (rule for rule in visible if rule.shift < 0 or rule.restricts())
        names = ", ".join(name for rule in against for name in rule.classes + rule.chars)
        return names[:60] or "a character"

    def check_first_token(self, generatable: Mask, *, is_last: bool = False) -> None:
        """Refuses rules that leave a reply nothing to begin with.

        Args:
            generatable: The tokens that the engine may write at all.
            is_last: Whether the reply is only one token long.
        """
        tokens = self.tokens
        left = tokens.mask & generatable
        cannot_begin = tokens.spared_ends if tokens.has_allow_list else self.vocabulary.ends
        left[cannot_begin] = False
        if np.count_nonzero(left) <= _FEW and self._are_banned_texts(left, is_last):
            origins = dict.fromkeys(rule.origin for rule in self.rules if rule.restricts())
            raise RequestError(
                f"No token is left to say under {' and '.join(list(origins)[:8])}. Allow more or "
                "ban less; explain shows what each rule selects.",
                param=next(iter(origins), "rules"),
                code="no_token_left",
            )

    def _are_banned_texts(self, tokens: Mask, is_last: bool) -> bool:
        """Whether each token is a banned phrase, whichever of them comes after it."""
        ids = np.flatnonzero(tokens).tolist()
        texts = [self.vocabulary[token].text for token in ids]
        if "\ufffd" in "".join(texts) or self.vocabulary.end_ids.intersection(ids):
            return False
        followers = [""] if is_last else {"", *(text[0] for text in texts)}
        return all(
            any(
                match.end <= len(text) and match.entry.effect.is_ban
                for match in self.matcher.banned_in(text + after, is_whole=False)
            )
            for text in texts
            for after in followers
        )
