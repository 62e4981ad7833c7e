"""The request fields that spell a control. Every one of them becomes ordinary rules."""

from collections.abc import Mapping
from typing import Any

from logitsmith.api.parts import Scope
from logitsmith.errors import Notice, RequestError, blame, quote
from logitsmith.pacing import paced
from logitsmith.rules.logit_bias import LogitBias, known_vocabulary
from logitsmith.rules.options import parse_scope
from logitsmith.rules.parsing import parse_rule
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.rules import Rules, rules_of
from logitsmith.rules.shorthands import read_logit_bias, rules_from_lists
from logitsmith.vocab.table import TokenTable, is_id


def rules_from_fields(
    fields: Mapping[str, Any],
    vocabulary: TokenTable | None,
    client_vocabulary: TokenTable | None = None,
) -> tuple[RuleSet, list[Notice]]:
    """Returns the rules that a request's fields spell, and warnings about how they were read.

    Args:
        fields: The request, under the canonical names.
        vocabulary: The model's, if it is known.
        client_vocabulary: The one that the ids in `logit_bias` belong to, if it is another.
    """
    given = fields.get("rules")
    own = rules_of(Rules(() if given is None else given))
    lists = rules_from_lists(fields)
    keys, values = read_logit_bias(fields)
    bias = LogitBias(vocabulary, client_vocabulary)
    with blame("logit_bias"):
        bias.add_all(keys, values)
    with blame("bad_words_ids"):
        lists += _from_sequences(fields.get("bad_words_ids") or [], vocabulary)
    rules = RuleSet.join(own, lists, bias.rules())
    return rules.with_scope(scope_of(fields)), bias.notices()


def scope_of(fields: Mapping[str, Any]) -> Scope:
    """Returns the request's scope, which is the default for its own rules and its rule sets."""
    with blame("scope"):
        return parse_scope(fields.get("scope"))


def _from_sequences(given: Any, vocabulary: TokenTable | None) -> list[Rule]:
    """Bans each single id, and the text that each longer list of ids spells."""
    ids: list[int] = []
    texts = []
    sequences = given if isinstance(given, list | tuple) else [given]
    for sequence in paced(sequences, 64):
        if not isinstance(sequence, list | tuple) or not sequence or not all(map(is_id, sequence)):
            raise RequestError(f"give lists of ids, such as [[7], [8, 9]], not {quote(given)}.")
        text = known_vocabulary(vocabulary).decode(sequence)
        if len(sequence) == 1:
            ids += sequence
        elif "\ufffd" in text or not known_vocabulary(vocabulary).control_ids.isdisjoint(sequence):
            raise RequestError(f"{quote(sequence)} does not spell a text. Use bad_words.")
        else:
            texts.append(text)
    fields = {"action": "ban", "ids": ids, "substrings": texts, "exact": True}
    rule = parse_rule(fields, "bad_words_ids")
    return [rule] if rule else []
