"""Turns the entries of a request's `logit_bias` into a few rules."""

from collections.abc import Collection, Iterator
from numbers import Real
from typing import Any

from logitsmith.errors import Notice, RequestError, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.parsing import parse_rule
from logitsmith.rules.rule import Rule
from logitsmith.rules.values import MAX_BIAS, action_for_bias, is_ban
from logitsmith.vocab.table import TokenTable


def known_vocabulary(vocabulary: TokenTable | None) -> TokenTable:
    """Returns the model's vocabulary, or refuses a field that needs it."""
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


class LogitBias:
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
        return known_vocabulary(self._known)

    def add_all(self, keys: list[Any], values: list[Any]) -> None:
        """Takes the entries as they were given. A plain bias on every token needs no loop."""
        are_plain = {*map(type, keys)} == {int} and {*map(type, values)} <= {int, float}
        if are_plain and not self._client and all(abs(v) < MAX_BIAS for v in values):
            self._ids = keys
            self._values = list(map(float, values))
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
        """Warns of lowered words that are another token, with no bias, after a space."""
        spaced = [f" {text}" for text in self._lowered if len(text) > 1 and text.isalpha()]
        ids = {text: self._vocabulary.ids_of(text.encode()) for text in spaced}
        named = {*self._banned, *self._ids} if spaced else set()
        missed = [text for text in spaced if ids[text] and named.isdisjoint(ids[text])]
        if not missed:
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
            fields = {**action_for_bias(value), selector: [text], "exact": selector == "substrings"}
            if rule := parse_rule(fields, "logit_bias"):
                self._split.append(rule)

    def _add_foreign(self, client: TokenTable, key: int, value: float) -> None:
        """Finds a client's token in the model's vocabulary by its bytes."""
        client.check_ids([key])
        token = client[key]
        vocabulary = self._vocabulary
        ids = vocabulary.end_ids if key in client.end_ids else vocabulary.ids_of(token.bytes)
        if ids:
            self._add_ids(ids, value)
        elif token.bytes and token.text.encode() == token.bytes:
            self._add_text(token.text, value, "substrings")
        else:
            raise RequestError(
                f"the client's token {key} is {quote(token.bytes)}, which is not whole "
                "characters, and this model has no such token. Use a rule with chars."
            )
