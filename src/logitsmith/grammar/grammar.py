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
from logitsmith.errors import GenerationError, RequestError, blame, quote
from logitsmith.grammar.gbnf import to_lark
from logitsmith.grammar.schema import PreparedSchema
from logitsmith.grammar.subschemas import INVALID, Schema, pointed_to, with_children
from logitsmith.grammar.tokenizer import tokenizer_for
from logitsmith.pacing import turn_of
from logitsmith.vocab.table import TokenTable

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

# With forcing, llguidance allows one spelling of fixed text, and a ban on it is a dead end.
_HEADER = '%llguidance {"no_forcing": true}\n'
_JSON_STYLE = {"whitespace_pattern": r" |\n[ \t]{0,20}", "lenient": False, "coerce_one_of": False}
# Even a schema of 2 kB can take a second and 100 MB. Small ones do not wait for large ones.
_SMALL_COMPILERS, _LARGE_COMPILERS = Semaphore(2), Semaphore(2)
_SEARCH_SECONDS = 2  # for the place of a fault
_SURELY_SAFE = 4096  # characters of a grammar; a longer one has a trial first
# A trial compilation in a child process, on a far smaller stack than the real one will have.
_TRIAL = """
import sys, threading, llguidance
threading.stack_size(1 << 20)
grammar = sys.stdin.buffer.read().decode()
threading.Thread(target=llguidance.LLMatcher.validate_grammar, args=[grammar]).start()
"""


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
        self.param, self.schema = param, schema
        self._matcher, self._tokenizer = matcher, tokenizer
        self._origin, self._head_fits = (0, b""), True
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
        matcher, size = self._matcher, self._tokenizer.vocab_size
        fits_so_far = self._move_to(generated, start, head)
        bits = np.frombuffer(matcher.compute_bitmask(), np.uint8)
        if matcher.is_error():  # llguidance never raises
            cause = _reason(matcher.get_error())
            raise GenerationError(
                f"The grammar cannot be followed further: {cause}. Simplify it.",
                param=self.param,
                code="grammar_failed",
            )
        if not fits_so_far:
            return np.zeros(size, np.bool_)
        return np.unpackbits(bits, count=size, bitorder="little").view(np.bool_)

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
        """Returns whether the grammar took it all."""
        matcher, count = self._matcher, len(generated) - start
        if self._origin != (start, head):
            matcher.reset()
            spelt = self._tokenizer.tokenize_bytes(head)
            self._head_fits = matcher.try_consume_tokens(spelt) == len(spelt)
            self._origin, self._consumed = (start, head), 0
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
    schema, tokenizer = prepare(given, vocabulary), tokenizer_for(vocabulary)
    matcher = compile_lark(_as_lark(schema.schema), vocabulary, tokenizer, schema.schema)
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
        compile_lark(_as_lark(original), vocabulary, tokenizer_for(vocabulary), original)
        raise RequestError(INVALID) from None


def json_rule(schema: Any, *, any_escape: bool = True) -> str:
    r"""Returns the Lark expression for JSON of a schema.

    Some models have learnt to write "\u00e9" for "é" in their calls. That needs `any_escape`.
    """
    style = _JSON_STYLE | {"json_allow_general_unicode_escapes": any_escape}
    whole = schema if isinstance(schema, dict) else {"allOf": [schema]}
    return f"%json {json.dumps(whole | {'x-guidance': style})}"


def fits(schema: Schema, text: str, *, is_whole: bool = True) -> bool:
    """Whether the schema's grammar takes a text. If it does not compile, any beginning fits."""
    from llguidance import LLMatcher, LLTokenizer

    matcher = LLMatcher(LLTokenizer("byte"), _HEADER + _as_lark(schema), log_level=0)
    if matcher.is_error():
        return not is_whole
    data = [*text.encode()]
    is_taken = matcher.try_consume_tokens(data) == len(data)
    return is_taken and (not is_whole or matcher.is_accepting())


def _as_lark(schema: Any) -> str:
    return f"start: {json_rule(schema, any_escape=False)}"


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


def compile_lark(
    lark: str, vocabulary: TokenTable, tokenizer: "LLTokenizer", schema: Schema | None = None
) -> "LLMatcher":
    """Compiles a grammar or refuses it. If it came from a `schema`, the error names the place."""
    from llguidance import LLMatcher, LLParserLimits

    limits = LLParserLimits(verbose_errors=False)
    is_large = len(lark) > _SURELY_SAFE
    with turn_of(_LARGE_COMPILERS if is_large else _SMALL_COMPILERS):
        if is_large and not vocabulary.cache.get(
            ("trial", lark), lambda: _survives_trial(lark), lambda _: 4 * len(lark)
        ):
            raise RequestError("it is too deep or slow to compile. Use fewer nested references.")
        matcher = LLMatcher(tokenizer, _HEADER + lark, log_level=0, limits=limits)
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
    reason = reason.replace("Unimplemented keys", "these keywords are not supported")
    return reason[:300].rstrip(".")
