"""Rules on tokens, which only the upstream's sampler can apply: they go with each request."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.checking.disclosure import is_visible
from logitsmith.errors import RequestError
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.reports.export import TARGETS, export, llama_cpp_pairs
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.values import MAX_BIAS, is_ban
from logitsmith.vocab.table import TokenTable

NEEDS_VOCABULARY = "Name the model's tokenizer with --vocab"


class TokenFields(NamedTuple):
    """Rules on tokens, as the upstream takes them.

    Attributes:
        fields: For each request.
        shifts: What they add to a token's logit, by its text; the end token's is "". The upstream's
            alternatives lack that. None if the texts are not known.
        others: What they add to any other token's.
    """

    fields: Json
    shifts: Mapping[str, float] | None
    others: float = 0.0


def acts_on_logits(rule: Rule) -> bool:
    return rule.on_tokens or rule.shift > 0


def token_fields(rules: RuleSet, vocabulary: TokenTable | None, target: str | None) -> TokenFields:
    """Exports the rules on tokens to a target, which is None if the upstream takes no bias."""
    chosen = rules.where(acts_on_logits).changed(_without_text)
    if not chosen:
        return TokenFields({}, {})
    if target is None:
        fix = "Ban or lower words, substrings or chars, which need none"
        raise _refusal(chosen[-1], f"the upstream takes no logit_bias, which this needs. {fix}")
    if vocabulary is None:
        return TokenFields(_as_given(chosen, target), None)
    exported = export(Constraints(chosen, vocabulary), target, allow_loss=True, max_entries=None)
    if exported.losses:
        loss = exported.losses[0]
        rule = chosen[loss["rule"]]
        cause = loss["message"].rstrip(".") if is_visible(rule) else "Tell the server's operator"
        raise _refusal(rule, f"the upstream cannot enforce all of it. {cause}")
    return _with_shifts(exported.fields, vocabulary)


def _without_text(rule: Rule) -> Rule:
    """What a rule has against phrases and characters is judged on the text."""
    return rule.without_text() if rule.shift < 0 else rule


def _as_given(rules: RuleSet, target: str) -> Json:
    """Without a vocabulary, a bias on ids is all that can be passed on."""
    bias: dict[int, float] = defaultdict(float)
    for rule in rules:
        if not _is_bias_on_ids(rule):
            raise _refusal(rule, f"it needs the model's tokens. {NEEDS_VOCABULARY}")
        values = rule.value if isinstance(rule.value, tuple) else [rule.shift] * len(rule.ids)
        for token, value in zip(rule.ids, values, strict=True):
            bias[token] += value
    cap = TARGETS[target].cap
    if cap and len(bias) > cap:
        raise _refusal(
            rules[-1], f"the upstream takes a bias on {cap:,} tokens at most. Send fewer"
        )
    if target == "llama.cpp":
        return {"logit_bias": llama_cpp_pairs(bias.items())}
    return {"logit_bias": {str(token): _clamped(value) for token, value in bias.items()}}


def _is_bias_on_ids(rule: Rule) -> bool:
    """Whether a rule bans or biases some ids by fixed numbers, in the whole reply, and no more."""
    if rule.action in ("only", "set") or rule.is_narrowed or callable(rule.value):
        return False
    rest = rule._replace(ids=())
    return not (rest.on_tokens or rest.on_phrases or rest.on_characters)


def _clamped(value: float) -> float:
    """Returns a bias within OpenAI's range. A whole one is an int, as some APIs take no other."""
    value = min(max(value, -MAX_BIAS), MAX_BIAS)
    return int(value) if value == int(value) else value


def _with_shifts(fields: Json, vocabulary: TokenTable) -> TokenFields:
    """Reads back from the exported fields what they add to each token's logit."""
    allowed = fields.get("allowed_token_ids", ())
    bias = fields.get("logit_bias", {})
    pairs = bias.items() if isinstance(bias, dict) else bias
    by_id = dict.fromkeys(allowed, 0.0)
    for token, value in pairs:
        by_id[int(token)] = -math.inf if value is False or is_ban(value) else value
    shifts: dict[str, float] = {}
    for token, value in by_id.items():
        is_end = token in vocabulary.end_ids
        text = "" if is_end else vocabulary[token].text
        if text or is_end:
            shifts[text] = min(value, shifts.get(text, math.inf))
    return TokenFields(fields, shifts, others=-math.inf if allowed else 0.0)


def _refusal(rule: Rule, message: str) -> RequestError:
    return RequestError(f"{rule.origin}: {message}.", param=rule.origin, code="unsupported")
