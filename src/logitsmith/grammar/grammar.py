"""The grammar that a request asks for, and a reply's position in it."""

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from logitsmith.api.notices import KEY_ORDER_FIXED
from logitsmith.arrays import Mask
from logitsmith.errors import GenerationError, RequestError, blame, quote
from logitsmith.grammar.conjunctions import TooComplexError
from logitsmith.grammar.gbnf import to_lark
from logitsmith.grammar.key_order import FreeOrder
from logitsmith.grammar.lark import compile_lark, fits, json_grammar, reason_of
from logitsmith.grammar.parallel import ParallelMasks, unpacked
from logitsmith.grammar.schema import PreparedSchema
from logitsmith.grammar.subschemas import INVALID
from logitsmith.grammar.tokenizer import tokenizer_for
from logitsmith.vocab.table import TokenTable

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer


class Grammar:
    """A compiled grammar and a position in it. Each reply works on its own `copy`."""

    def __init__(
        self,
        matcher: "LLMatcher",
        tokenizer: "LLTokenizer",
        param: str,
        schema: PreparedSchema | None = None,
    ) -> None:
        """`param` is the field that asked for it, and `schema` is that of `response_format`."""
        self.param = param
        self.schema = schema
        self._matcher = matcher
        self._tokenizer = tokenizer
        self._origin = (0, b"")  # the `start` and `head` that the matcher began with
        self._head_fits = True
        self._consumed = 0  # tokens after the head

    def copy(self) -> "Grammar":
        """Returns a grammar at its start. This one must be there too."""
        return Grammar(self._matcher.deep_copy(), self._tokenizer, self.param, self.schema)

    def allowed(self, generated: list[int], start: int = 0, head: bytes = b"") -> Mask:
        """Returns the tokens that may come next, which are none if the text does not fit.

        Args:
            generated: With the same `start` and `head`, these tokens must extend those of the
                previous call, or be a prefix of them.
            start: The first of them that the grammar is for.
            head: Its text before that token, such as the end of a token that straddles a marker.
        """
        matcher = self._matcher
        size = self._tokenizer.vocab_size
        fits_so_far = self._move_to(generated, start, head)
        bits = matcher.compute_bitmask()
        if matcher.is_error():  # llguidance never raises
            cause = reason_of(matcher.get_error())
            raise GenerationError(
                f"The grammar cannot be followed further: {cause}. Simplify it.",
                param=self.param,
                code="grammar_failed",
            )
        if not fits_so_far:
            return np.zeros(size, np.bool_)
        return unpacked(bits, size)

    def ask_allowed(
        self,
        masks: ParallelMasks,
        receive: Callable[[Mask], None],
        generated: list[int],
        start: int,
        head: bytes,
    ) -> None:
        """Has what `allowed` would return worked out with other masks, unless the text is unfit."""
        if self._move_to(generated, start, head):
            masks.ask(self._matcher, self._tokenizer.vocab_size, receive)

    def accepts(self, text: bytes, generated: list[int], start: int = 0, head: bytes = b"") -> bool:
        """Whether a text may come next. The other arguments are those of `allowed`."""
        spelt = self._tokenizer.tokenize_bytes(text)
        fits_so_far = self._move_to(generated, start, head)
        return fits_so_far and self._matcher.validate_tokens(spelt) == len(spelt)

    def allowed_after(
        self, draft: list[int], generated: list[int], start: int = 0, head: bytes = b""
    ) -> Mask:
        """Returns the tokens that may follow a draft. The rest is as for `allowed`."""
        self._move_to(generated, start, head)
        allowed = self.allowed(generated + draft, start, head)
        self._move_to(generated, start, head)
        return allowed

    def _move_to(self, generated: list[int], start: int, head: bytes) -> bool:
        """Moves the matcher to the end of the text, and returns whether the grammar took it all."""
        matcher = self._matcher
        count = len(generated) - start
        if self._origin != (start, head):
            matcher.reset()
            spelt = self._tokenizer.tokenize_bytes(head)
            self._head_fits = matcher.try_consume_tokens(spelt) == len(spelt)
            self._origin = (start, head)
            self._consumed = 0
        if count < self._consumed:
            matcher.rollback(self._consumed - count)
            self._consumed = count
        elif count > self._consumed and self._head_fits:
            self._consumed += matcher.try_consume_tokens(generated[start + self._consumed :])
        return self._head_fits and count == self._consumed


def compile_grammar(
    response_format: Mapping[str, Any], gbnf: str, vocabulary: TokenTable
) -> Grammar | None:
    """Compiles whichever of the two a request gave, if any, or refuses it with the cause."""
    with blame("response_format"):
        schema = schema_of(response_format)
        if schema is not None and gbnf.strip():
            raise RequestError("it cannot be combined with grammar. Send one of the two.")
        if schema is not None:
            return _compile_schema(schema, vocabulary)
    with blame("grammar"):
        if not gbnf.strip():
            return None
        tokenizer = tokenizer_for(vocabulary)
        return Grammar(compile_lark(to_lark(gbnf), vocabulary, tokenizer), tokenizer, "grammar")


def schema_of(response_format: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Returns the schema that the field asks for, or None for plain text."""
    kind = response_format.get("type") if response_format else "text"
    wrapper = response_format.get("json_schema")
    schema = wrapper.get("schema") if isinstance(wrapper, Mapping) else None
    if schema is None:
        schema = response_format.get("schema")  # where llama.cpp's clients put it
    if kind == "text" and schema is None:
        return None
    if kind == "json_object" and schema in (None, {}):
        return {"type": "object"}
    if kind not in ("json_object", "json_schema"):
        raise RequestError(
            f'type must be "json_object", "json_schema" or (with no schema) "text", not '
            f"{quote(kind)}."
        )
    if not isinstance(schema, Mapping):
        raise RequestError('give the schema as an object: "json_schema": {"schema": {...}}.')
    return schema


def _compile_schema(given: Mapping[str, Any], vocabulary: TokenTable) -> Grammar:
    schema = prepare(given, vocabulary)
    tokenizer = tokenizer_for(vocabulary)
    try:
        free = FreeOrder(schema.schema, "json", any_escape=False)
        if free.rules:
            lark = "\n".join([f"start: {free.expression}", *free.rules])
            matcher = compile_lark(lark, vocabulary, tokenizer)
            return Grammar(matcher, tokenizer, "response_format", schema)
    except (RequestError, TooComplexError, RecursionError, TypeError, AttributeError):
        schema.notices.append(KEY_ORDER_FIXED)  # unless the plain grammar names a fault
    matcher = compile_lark(json_grammar(schema.schema), vocabulary, tokenizer, schema.schema)
    return Grammar(matcher, tokenizer, "response_format", schema)


def prepare(given: Mapping[str, Any], vocabulary: TokenTable) -> PreparedSchema:
    """Rewrites a client's schema for llguidance, or refuses what is no schema."""
    try:
        original = json.loads(json.dumps(given, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise RequestError(f"the schema is not JSON: {error}.") from None
    try:
        return PreparedSchema(original, lambda schema: fits(schema, '{"', is_whole=False))
    except (AttributeError, TypeError, OverflowError, RecursionError):  # a keyword's value is odd
        compile_lark(json_grammar(original), vocabulary, tokenizer_for(vocabulary), original)
        raise RequestError(INVALID) from None
