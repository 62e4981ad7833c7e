"""The request fields that spell a control. Every one of them becomes ordinary rules."""

from collections.abc import Collection, Iterator, Mapping
from numbers import Real
from typing import Any

from logitsmith.api.parts import Part
from logitsmith.errors import Notice, RequestError, blame, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.rule import MAX_BIAS, Rule, action_for_bias, is_ban, parse_rule, parse_scope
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
    lists, (keys, values) = rules_from_lists(fields), read_logit_bias(fields)
    bias = _LogitBias(vocabulary, client_vocabulary)
    with blame("logit_bias"):
        bias.add_all(keys, values)
    with blame("bad_words_ids"):
        lists += _from_sequences(fields.get("bad_words_ids") or [], vocabulary)
    return RuleSet.join(own, lists, bias.rules()).with_scope(scope_of(fields)), bias.notices()


def scope_of(fields: Mapping[str, Any]) -> tuple[Part, ...]:
    """Returns the request's scope, which is the default for its own rules and its rule sets."""
    with blame("scope"):
        return parse_scope(fields.get("scope"))


def _from_sequences(given: Any, vocabulary: TokenTable | None) -> list[Rule]:
    """Bans each single id, and the text that each longer list of ids spells."""
    ids: list[int] = []
    texts = []
    for sequence in paced(given if isinstance(given, list | tuple) else [given], 64):
        if not isinstance(sequence, list | tuple) or not sequence or not all(map(is_id, sequence)):
            raise RequestError(f"give lists of ids, such as [[7], [8, 9]], not {quote(given)}.")
        text = _needed(vocabulary).decode(sequence)
        if len(sequence) == 1:
            ids += sequence
        elif "\ufffd" in text or not _needed(vocabulary).control_ids.isdisjoint(sequence):
            raise RequestError(f"{quote(sequence)} does not spell a text. Use bad_words.")
        else:
            texts.append(text)
    fields = {"action": "ban", "ids": ids, "substrings": texts, "exact": True}
    return [rule] if (rule := parse_rule(fields, "bad_words_ids")) else []


def _needed(vocabulary: TokenTable | None) -> TokenTable:
    if vocabulary is None:
        message = "it needs the model's tokens. Name its tokenizer with --vocab, or use bad_words."
        raise RequestError(message, code="unsupported")
    return vocabulary


def _strength(key: object, value: Any) -> float:
    if value is False:
        return -MAX_BIAS
    is_number = type(value) in (float, int) or (isinstance(value, Real) and value is not True)
    if is_number and -MAX_BIAS <= value <= MAX_BIAS:
        return float(value)
    raise RequestError(
        f"the bias for {quote(key)} must be a number from -100 to 100, or false to ban it, "
        f"not {quote(value)}."
    )


class _LogitBias:
    """Gathers the entries of `logit_bias` into a few rules."""

    def __init__(self, vocabulary: TokenTable | None, client_vocabulary: TokenTable | None) -> None:
        self._known = vocabulary
        self._client = client_vocabulary
        self._banned: list[int] = []
        self._ids: list[int] = []
        self._values: list[float] = []
        self._split: list[Rule] = []  # for texts that are not one token
        self._lowered: list[str] = []  # texts that are one token, and have a negative bias

    @property
    def _vocabulary(self) -> TokenTable:
        return _needed(self._known)

    def add_all(self, keys: list[Any], values: list[Any]) -> None:
        """Takes the entries as they were given. A plain bias on every token needs no loop."""
        are_plain = {*map(type, keys)} == {int} and {*map(type, values)} <= {int, float}
        if are_plain and not self._client and all(abs(v) < MAX_BIAS for v in values):
            self._ids, self._values = keys, list(map(float, values))
            return
        for key, value in paced(zip(keys, values, strict=True), 4096):
            if value is None:
                continue
            if isinstance(key, str):
                self._add_text(key, _strength(key, value), "pieces")
            elif self._client is not None:
                self._add_foreign(self._client, key, _strength(key, value))
            else:
                self._add_ids([key], _strength(key, value))

    def rules(self) -> Iterator[Rule]:
        if self._banned:
            yield Rule("ban", ids=tuple(self._banned), origin="logit_bias")
        if self._ids:
            yield Rule("add", tuple(self._values), tuple(self._ids), origin="logit_bias")
        yield from self._split

    def notices(self) -> list[Notice]:
        messages = []
        if texts := [text for rule in self._split for text in rule.pieces]:
            messages.append(
                f"Not one token of this model: {listed(texts)}. The bias went to each piece, "
                "which also affects other words; a rule with words affects only these."
            )
        if texts := [text for rule in self._split for text in rule.substrings]:
            messages.append(
                f"One token for the client but several for this model: {listed(texts)}. The bias "
                "went to the text as a whole."
            )
        notices = [Notice("split_into_pieces", "logit_bias", message) for message in messages]
        return notices + self._missed_spellings()

    def _missed_spellings(self) -> list[Notice]:
        spaced = [f" {text}" for text in self._lowered if len(text) > 1 and text.isalpha()]
        ids = {text: self._vocabulary.ids_of(text.encode()) for text in spaced}
        named = {*self._banned, *self._ids} if spaced else set()
        if not (missed := [text for text in spaced if ids[text] and named.isdisjoint(ids[text])]):
            return []
        message = (
            f"After a space the word is another token, which has no bias: {listed(missed)}. "
            "Use bad_words or a rule with words to reach every spelling."
        )
        return [Notice("other_spelling", "logit_bias", message)]

    def _add_ids(self, ids: Collection[int], value: float) -> None:
        if is_ban(value):
            self._banned += ids
        else:
            self._ids += ids
            self._values += [value] * len(ids)

    def _add_text(self, text: str, value: float, selector: str) -> None:
        """Biases the text's token, or if it has none, selects the text with `selector`."""
        if ids := self._vocabulary.ids_of(text.encode(errors="surrogatepass")):
            self._add_ids(ids, value)
            if value < 0:
                self._lowered.append(text)
        else:
            action, exact = action_for_bias(value), selector == "substrings"
            if rule := parse_rule({**action, selector: [text], "exact": exact}, "logit_bias"):
                self._split.append(rule)

    def _add_foreign(self, client: TokenTable, key: int, value: float) -> None:
        """Finds a client's token in the model's vocabulary by its bytes."""
        client.check_ids([key])
        token = client[key]
        same = self._vocabulary.ids_of(token.bytes)
        if ids := self._vocabulary.end_ids if key in client.end_ids else same:
            self._add_ids(ids, value)
        elif token.bytes and token.text.encode() == token.bytes:
            self._add_text(token.text, value, "substrings")
        else:
            raise RequestError(
                f"the client's token {key} is {quote(token.bytes)}, which is not whole "
                "characters, and this model has no such token. Use a rule with chars."
            )
