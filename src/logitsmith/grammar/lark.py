"""Compiles Lark grammars with llguidance, within bounds, and explains its refusals."""

import json
import re
import subprocess
import sys
import time
from threading import Semaphore
from typing import TYPE_CHECKING, Any

from logitsmith.errors import RequestError, quote
from logitsmith.grammar.subschemas import Schema, pointed_to, with_children
from logitsmith.pacing import turn_of
from logitsmith.vocab.table import TokenTable

if TYPE_CHECKING:
    from llguidance import LLMatcher, LLTokenizer

# With forcing, llguidance allows one spelling of fixed text, and a ban on it is a dead end.
_HEADER = '%llguidance {"no_forcing": true}\n'
JSON_SPACE = r" |\n[ \t]{0,20}"  # between two tokens
_JSON_STYLE = {"whitespace_pattern": JSON_SPACE, "lenient": False, "coerce_one_of": False}
_PATTERN_PIECE = re.compile(r"(?s)\\.|\[(?:\\.|[^\]\\])*\]|.")  # an escape, a class or a character
# Even a schema of 2 kB can take a second and 100 MB. Small ones do not wait for large ones.
_SMALL_COMPILERS = Semaphore(2)
_LARGE_COMPILERS = Semaphore(2)
_SEARCH_SECONDS = 2  # how long to look for the subschema that causes an error
_SURELY_SAFE = 4096  # characters of a grammar; a longer one is compiled in a trial first
# A trial compilation in a child process, on a far smaller stack than the real one will have.
_TRIAL = """
import sys, threading, llguidance
threading.stack_size(1 << 20)
grammar = sys.stdin.buffer.read().decode()
threading.Thread(target=llguidance.LLMatcher.validate_grammar, args=[grammar]).start()
"""


def json_rule(schema: Any, *, any_escape: bool = True) -> str:
    r"""Returns the Lark expression for JSON of a schema.

    Some models have learnt to write "\u00e9" for "é" in their calls. That needs `any_escape`.
    """
    style = _JSON_STYLE | {"json_allow_general_unicode_escapes": any_escape}
    whole = schema if isinstance(schema, dict) else {"allOf": [schema]}
    return f"%json {json.dumps(whole | {'x-guidance': style})}"


def search_lexeme(pattern: str) -> str:
    """Returns a lexeme for the texts in which a schema's pattern is found."""
    from llguidance import regex_to_lark

    options = [""]
    depth = 0
    for piece in _PATTERN_PIECE.findall(pattern):
        depth += (piece == "(") - (piece == ")")
        if piece == "|" and not depth:
            options.append("")
        else:
            options[-1] += piece
    return f"/{regex_to_lark('|'.join(map(_found_anywhere, options)), 'dw')}/"


def _found_anywhere(option: str) -> str:
    """A lexeme matches a whole text, and has no anchors."""
    unanchored = option.removeprefix("^")
    body = re.sub(r"(?<!\\)((?:\\\\)*)\$\Z", r"\1", unanchored)  # without an unescaped final $
    before = "" if option.startswith("^") else "(?s:.*)"
    after = "(?s:.*)" if body == unanchored else ""
    return f"{before}(?:{body}){after}"


def fits(schema: Schema, text: str, *, is_whole: bool = True) -> bool:
    """Whether the schema's grammar takes a text. If it does not compile, any beginning fits."""
    from llguidance import LLMatcher, LLTokenizer

    matcher = LLMatcher(LLTokenizer("byte"), _HEADER + json_grammar(schema), log_level=0)
    if matcher.is_error():
        return not is_whole
    data = list(text.encode())
    is_taken = matcher.try_consume_tokens(data) == len(data)
    return is_taken and (not is_whole or matcher.is_accepting())


def json_grammar(schema: Any) -> str:
    """Returns the Lark grammar for a reply that is JSON of a schema."""
    return f"start: {json_rule(schema, any_escape=False)}"


def _place_of(cause: str, root: Schema) -> str:
    """Returns the path of the subschema that fails by itself, if possible for the same cause."""
    from llguidance import LLMatcher

    paths_by_cause: dict[str, str] = {}
    deadline = time.thread_time() + _SEARCH_SECONDS

    def visit(schema: Any, path: str) -> bool:
        """Tries a subschema, after its children. In its parent, `True` then stands for it."""
        if not isinstance(schema, dict) or cause in paths_by_cause:
            return True
        if time.thread_time() < deadline:
            alone = with_children(schema, path, visit)
            if pointed_to(alone.get("$ref"), root) is not None:
                del alone["$ref"]
            if error := LLMatcher.validate_grammar(json_grammar(alone)):
                paths_by_cause.setdefault(reason_of(error), path)
        return True

    visit(root, "#")
    return paths_by_cause.get(cause) or next(iter(paths_by_cause.values()), "#")


def compile_lark(
    lark: str, vocabulary: TokenTable, tokenizer: "LLTokenizer", schema: Schema | None = None
) -> "LLMatcher":
    """Compiles a grammar or refuses it. If it came from a `schema`, the error names the place."""
    from llguidance import LLMatcher, LLParserLimits

    limits = LLParserLimits(verbose_errors=False)
    is_large = len(lark) > _SURELY_SAFE
    with turn_of(_LARGE_COMPILERS if is_large else _SMALL_COMPILERS):
        if is_large and not _is_safe_to_compile(lark, vocabulary):
            raise RequestError("it is too deep or slow to compile. Use fewer nested references.")
        matcher = LLMatcher(tokenizer, _HEADER + lark, log_level=0, limits=limits)
        if not matcher.is_error():
            matcher.compute_bitmask()
        if matcher.is_error():
            cause = reason_of(matcher.get_error())
            place = "" if schema is None else f" at {_place_of(cause, schema)[:300]}"
            raise RequestError(f"it cannot be enforced{place}: {cause}. Change or drop that part.")
    if ignored := matcher.get_grammar_warnings():
        raise RequestError(f"it cannot be enforced in full: {ignored[0]}. Drop that part.")
    return matcher


def _is_safe_to_compile(lark: str, vocabulary: TokenTable) -> bool:
    """Runs the trial for a grammar, unless its result is in the cache."""
    return vocabulary.cache.get(
        key=("trial", lark), build=lambda: _survives_trial(lark), weigh=lambda _: 4 * len(lark)
    )


def _survives_trial(lark: str) -> bool:
    """Whether a child process can compile the grammar.

    A long chain of references overflows llguidance's stack, which would end this process.
    """
    command = [sys.executable, "-P", "-c", _TRIAL]
    try:
        trial = subprocess.run(command, input=lark.encode(), capture_output=True, timeout=20)
    except subprocess.TimeoutExpired:
        return False
    return trial.returncode in (0, 1)  # 1 is an exception, which compiling here will explain


def reason_of(error: str) -> str:
    """Returns llguidance's error as one line, without advice on options that users cannot set."""
    first, *rest = [line.strip() for line in error.strip().split("\n")]
    reason = re.sub(r"^at \d+\(\d+\): |failed to compile JSON schema: ", "", first)
    for line in rest:
        if line.startswith("error: "):
            return f"the pattern {quote(rest[0])} fails with: {line.removeprefix('error: ')}"
    if reason.startswith("oneOf"):
        return "a value could fit several branches of oneOf; give them a tag, or use anyOf"
    reason = reason.replace("Unimplemented keys", "these keywords are not supported")
    return reason[:300].rstrip(".")
