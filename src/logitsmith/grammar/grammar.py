"""Structured output, through llguidance."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from threading import Semaphore
from typing import TYPE_CHECKING, Any

import numpy as np

from logitsmith.arrays import Mask
from logitsmith.errors import GenerationError, RequestError, blame, needs_extra, quote
from logitsmith.grammar.gbnf import to_lark
from logitsmith.grammar.schema import PreparedSchema
from logitsmith.grammar.subschemas import Schema, pointed_to, with_children
from logitsmith.pacing import turn_of
from logitsmith.vocab.table import TokenTable, per_vocabulary

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

# With forcing, llguidance allows one spelling of fixed text, and a ban on it is a dead end.
_HEADER = '%llguidance {"no_forcing": true}\n'
_JSON_STYLE = {"whitespace_pattern": r" |\n[ \t]{0,20}", "lenient": False, "coerce_one_of": False}
# Even a schema of 2 kB can take a second and 100 MB. Small ones do not wait for large ones.
_SMALL_COMPILERS, _LARGE_COMPILERS = Semaphore(2), Semaphore(2)
_SEARCH_SECONDS = 2  # for the place of a fault
_SURELY_SAFE = 4096  # characters
# A trial compilation in a child process, on a far smaller stack than the real one will have.
_TRIAL = """
import sys, threading, llguidance
threading.stack_size(1 << 20)
grammar = sys.stdin.buffer.read().decode()
threading.Thread(target=llguidance.LLMatcher.validate_grammar, args=[grammar]).start()
"""


class Grammar:
    """A compiled grammar and a position in it. Each reply works on its own `copy`."""

    def __init__(self, matcher: "LLMatcher", size: int, schema: PreparedSchema | None) -> None:
        self.schema = schema  # None for GBNF
        self.param = "response_format" if schema else "grammar"
        self._matcher = matcher
        self._size = size
        self._consumed = 0

    def copy(self) -> "Grammar":
        return Grammar(self._matcher.deep_copy(), self._size, self.schema)

    def allowed(self, generated: list[int]) -> Mask:
        """Returns the tokens that may follow the `generated` ones.

        Those must extend the tokens of the previous call, or be a prefix of them.
        """
        if len(generated) < self._consumed:
            self._matcher.rollback(self._consumed - len(generated))
        elif len(generated) > self._consumed:
            self._matcher.consume_tokens(generated[self._consumed :])
        self._consumed = len(generated)
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        if self._matcher.is_error():  # llguidance never raises
            cause = _reason(self._matcher.get_error())
            raise GenerationError(
                f"The grammar cannot be followed further: {cause}. Simplify it.",
                param=self.param,
                code="grammar_failed",
            )
        return np.unpackbits(bits, count=self._size, bitorder="little").view(np.bool_)


def compile_grammar(
    response_format: Mapping[str, Any], gbnf: str, vocabulary: TokenTable
) -> Grammar | None:
    """Compiles whichever of the two a request gave, if any, or refuses it with the cause."""
    with blame("response_format"):
        schema = _schema(response_format)
        if schema is not None and gbnf.strip():
            raise RequestError("it cannot be combined with grammar. Send one of the two.")
        if schema is not None:
            return _compile_schema(schema, vocabulary)
    with blame("grammar"):
        if not gbnf.strip():
            return None
        return Grammar(_compile(to_lark(gbnf), vocabulary), len(vocabulary), None)


def _schema(response_format: Mapping[str, Any]) -> Mapping[str, Any] | None:
    kind = response_format.get("type") if response_format else "text"
    wrapper = response_format.get("json_schema")
    schema = wrapper.get("schema") if isinstance(wrapper, Mapping) else None
    schema = response_format.get("schema") if schema is None else schema  # llama.cpp's place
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
    try:
        original = json.loads(json.dumps(given, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise RequestError(f"the schema is not JSON: {error}.") from None
    try:
        schema = PreparedSchema(original, _can_begin_key)
    except (AttributeError, TypeError, OverflowError, RecursionError):  # a keyword's value is odd
        _compile(_as_lark(original), vocabulary, original)
        raise RequestError("it is no valid schema. Check the types of its keywords.") from None
    return Grammar(
        _compile(_as_lark(schema.schema), vocabulary, schema.schema), len(vocabulary), schema
    )


def _as_lark(schema: Any) -> str:
    whole = schema if isinstance(schema, dict) else {"allOf": [schema]}
    return f"start: %json {json.dumps(whole | {'x-guidance': _JSON_STYLE})}"


def _can_begin_key(schema: Schema) -> bool:
    from llguidance import LLMatcher, LLTokenizer

    matcher = LLMatcher(LLTokenizer("byte"), _HEADER + _as_lark(schema), log_level=0)
    return matcher.is_error() or matcher.validate_tokens([*b'{"']) == 2


def _place_of(cause: str, root: Schema) -> str:
    """Returns the path of the subschema that fails by itself, if possible for the same cause."""
    from llguidance import LLMatcher

    failing: dict[str, str] = {}

    def visit(schema: Any, path: str) -> bool:
        if isinstance(schema, dict) and cause not in failing and time.thread_time() < deadline:
            alone = with_children(schema, path, visit)
            if pointed_to(alone.get("$ref"), root) is not None:
                del alone["$ref"]
            if error := LLMatcher.validate_grammar(_as_lark(alone)):
                failing.setdefault(_reason(error), path)
        return True

    deadline = time.thread_time() + _SEARCH_SECONDS
    visit(root, "#")
    return failing.get(cause) or next(iter(failing.values()), "#")


def _compile(lark: str, vocabulary: TokenTable, schema: Schema | None = None) -> "LLMatcher":
    with needs_extra("server", "Structured output"):
        from llguidance import LLMatcher, LLParserLimits
    limits = LLParserLimits(verbose_errors=False)
    is_large = len(lark) > _SURELY_SAFE
    with turn_of(_LARGE_COMPILERS if is_large else _SMALL_COMPILERS):
        if is_large and not vocabulary.cache.get(
            ("trial", lark), lambda: _survives_trial(lark), lambda _: 4 * len(lark)
        ):
            raise RequestError("it is too deep or slow to compile. Use fewer nested references.")
        matcher = LLMatcher(_tokenizer(vocabulary), _HEADER + lark, log_level=0, limits=limits)
        if not matcher.is_error():
            matcher.compute_bitmask()
        if matcher.is_error():
            cause = _reason(matcher.get_error())
            place = "" if schema is None else f" at {_place_of(cause, schema)[:300]}"
            raise RequestError(f"it cannot be enforced{place}: {cause}. Change or drop that part.")
    if ignored := matcher.get_grammar_warnings():
        raise RequestError(f"it cannot be enforced in full: {ignored[0]}. Drop that part.")
    return matcher


def _survives_trial(lark: str) -> bool:
    """A long chain of references overflows llguidance's stack, which would end this process."""
    command = [sys.executable, "-P", "-c", _TRIAL]
    try:
        trial = subprocess.run(command, input=lark.encode(), capture_output=True, timeout=20)
    except subprocess.TimeoutExpired:
        return False
    return trial.returncode in (0, 1)  # 1 is an exception, which compiling here will explain


def _reason(error: str) -> str:
    """Returns llguidance's error as one line, without advice on options that users cannot set."""
    first, *rest = [line.strip() for line in error.strip().split("\n")]
    reason = re.sub(r"^at \d+\(\d+\): |failed to compile JSON schema: ", "", first)
    if cause := next((line for line in rest if line.startswith("error: ")), None):
        return f"the pattern {quote(rest[0])} fails with: {cause.removeprefix('error: ')}"
    if reason.startswith("oneOf"):
        return "a value could fit several branches of oneOf; give them a tag, or use anyOf"
    return reason.replace("Unimplemented keys", "these keywords are not supported")[:300].rstrip(
        "."
    )


class _Table:
    """A vocabulary in the shape that `TokenizerWrapper` reads."""

    def __init__(self, vocabulary: TokenTable) -> None:
        if not vocabulary.end_ids:
            raise RequestError("this model declares no end token, so it cannot finish a value.")
        self.tokens = [piece or b"<unused>" for piece in vocabulary.pieces]
        self.special_token_ids = sorted(set(range(len(vocabulary))) - set(vocabulary.ordinary_ids))
        self.eos_token_id = min(vocabulary.end_ids)
        self.bos_token_id = None
        self._vocabulary = vocabulary

    def __call__(self, text: str) -> list[int]:
        return self._vocabulary.encode(text)


@per_vocabulary
def _tokenizer(vocabulary: TokenTable) -> "LLTokenizer":
    from llguidance import LLTokenizer, TokenizerWrapper

    return LLTokenizer(TokenizerWrapper(_Table(vocabulary)), eos_token=sorted(vocabulary.end_ids))
