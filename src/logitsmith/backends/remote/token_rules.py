"""Rules on tokens, which only the upstream's sampler can apply: they go with each request."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.checking.disclosure import is_visible
from logitsmith.errors import RequestError
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.reports.export import TARGETS, export
from logitsmith.rules.rule import MAX_BIAS, PHRASE_SELECTORS, Rule
from logitsmith.rules.rule_set import RuleSet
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
    if not (chosen := rules.where(acts_on_logits).changed(_without_text)):
        return TokenFields({}, {})
    if target is None:
        fix = "Ban or lower words, substrings or chars, which need none"
        raise _refusal(chosen[-1], f"the upstream takes no logit_bias, which this needs. {fix}")
    if vocabulary is None:
        return TokenFields(_as_given(chosen, target), None)
    exported = export(Constraints(chosen, vocabulary), target, allow_loss=True, max_entries=None)
    for loss in exported.losses:
        rule = chosen[loss["rule"]]
        cause = loss["message"].rstrip(".") if is_visible(rule) else "Tell the server's operator"
        raise _refusal(rule, f"the upstream cannot enforce all of it. {cause}")
    return TokenFields(exported.fields, *_by_text(exported.fields, vocabulary))


def _without_text(rule: Rule) -> Rule:
    """What a rule has against phrases and characters is judged on the text."""
    if rule.shift >= 0:
        return rule
    nothing: Json = dict.fromkeys(("chars", "classes", "written", *PHRASE_SELECTORS), ())
    return rule._replace(**nothing, forms="", messages=None, system_messages=())


def _as_given(rules: RuleSet, target: str) -> Json:
    """Without a vocabulary, a bias on ids is all that can be passed on."""
    bias: dict[int, float] = defaultdict(float)
    for rule in rules:
        others = rule._replace(ids=())
        is_plain = not (others.on_tokens or others.on_phrases or others.on_characters)
        if (
            not is_plain
            or rule.is_narrowed
            or callable(rule.value)
            or rule.action in ("only", "set")
        ):
            raise _refusal(rule, f"it needs the model's tokens. {NEEDS_VOCABULARY}")
        values = rule.value if isinstance(rule.value, tuple) else [rule.shift] * len(rule.ids)
        for token, value in zip(rule.ids, values, strict=True):
            bias[token] += value
    if (cap := TARGETS[target].cap) and len(bias) > cap:
        raise _refusal(
            rules[-1], f"the upstream takes a bias on {cap:,} tokens at most. Send fewer"
        )
    if target == "llama.cpp":
        return {"logit_bias": [[i, value > -math.inf and value] for i, value in bias.items()]}
    clamped = {str(i): min(max(value, -MAX_BIAS), MAX_BIAS) for i, value in bias.items()}
    return {"logit_bias": {i: int(v) if v == int(v) else v for i, v in clamped.items()}}


def _by_text(fields: Json, vocabulary: TokenTable) -> tuple[dict[str, float], float]:
    bias, allowed = fields.get("logit_bias", {}), fields.get("allowed_token_ids")
    by_id = dict.fromkeys(allowed or (), 0.0)
    for token, value in bias.items() if isinstance(bias, dict) else bias:
        by_id[int(token)] = -math.inf if value is False or value <= -MAX_BIAS else value
    shifts: dict[str, float] = {}
    for token, value in by_id.items():
        text = "" if token in vocabulary.end_ids else vocabulary[token].text
        if text or token in vocabulary.end_ids:
            shifts[text] = min(value, shifts.get(text, math.inf))
    return shifts, -math.inf if allowed else 0.0


def _refusal(rule: Rule, message: str) -> RequestError:
    return RequestError(f"{rule.origin}: {message}.", param=rule.origin, code="unsupported")
