"""The grammar that holds a model to the offered tools, once a call has begun."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from logitsmith.api.notices import KEY_ORDER_FIXED
from logitsmith.errors import Notice, RequestError, listed, quote
from logitsmith.formats.calls import CallFormat, Signature, Tags, calls_state
from logitsmith.formats.sections import JsonSpec, State
from logitsmith.grammar.arguments import Translation, spelling
from logitsmith.grammar.conjunctions import TooComplexError
from logitsmith.grammar.grammar import Grammar, prepare
from logitsmith.grammar.lark import compile_lark
from logitsmith.grammar.subschemas import INVALID, Schema, resolved, types_of
from logitsmith.grammar.tokenizer import tokenizer_for
from logitsmith.pacing import paced
from logitsmith.vocab.table import TokenTable

_LEXEMES = ("SPACE: /[ \\n]{1,8}/", "ANY: /(?s:.)/")
_MOST_TRIED_SINGLY = 64  # parameters of a tool whose schema fails as a whole
# With any of these, a schema may allow keys that its `properties` do not list.
_OPENS_KEYS = {"additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"}


class Tool(NamedTuple):
    """A function that the model may call."""

    name: str
    parameters: Schema
    strict: bool = False  # what cannot be enforced is an error, not a warning


class Calls(NamedTuple):
    """Tools, compiled for one format and one vocabulary."""

    triggers: dict[str, State]  # each with the state that reads on from it
    leads: bool  # whether a trigger counts only where no text has come before it
    grammar: Grammar
    markers: frozenset[int]  # the control tokens that calls are spelt with
    notices: Sequence[Notice]


class _CompiledTool(NamedTuple):
    """One tool's share of the grammar. Its first rule is the whole call."""

    tool: Tool  # with the schema that is enforced
    rules: list[str]
    signature: Signature
    notices: list[Notice]


def compile_calls(
    format: CallFormat, tools: Sequence[Tool], vocabulary: TokenTable, *, several: bool
) -> Calls:
    """Compiles a grammar for one call or `several`. It is cached: a chat repeats its tools."""
    try:
        key = json.dumps(tools, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise RequestError(f"a tool's parameters are not JSON: {error}.") from None
    return vocabulary.cache.get(
        key=(Calls, format, several, key),
        build=lambda: _Compiler(format, vocabulary, several).compile(tools),
        weigh=lambda _: (1 << 20) + 200 * len(key),
    )


class _Compiler:
    """Compiles each tool into rules, and all their rules into one grammar."""

    def __init__(self, format: CallFormat, vocabulary: TokenTable, several: bool) -> None:
        self._format = format
        self._vocabulary = vocabulary
        self._several = several
        self._markers = vocabulary.control_ids_in(" ".join(format.spellings()))
        self._tokenizer = tokenizer_for(vocabulary, self._markers)

    def compile(self, tools: Sequence[Tool]) -> Calls:
        try:
            numbered = enumerate(paced(tools))
            compiled = [self._compile_tool(tool, n, frees_order=True) for n, tool in numbered]
            grammar = self._grammar(compiled)
        except (RequestError, TooComplexError):  # one by one, those at fault can be found
            compiled = [self._compile_loosely(tool, n) for n, tool in enumerate(paced(tools))]
            compiled = [self._freed(tool, n) for n, tool in enumerate(paced(compiled))]
            grammar = self._grammar(compiled)
        state = calls_state(self._format, (tool.signature for tool in compiled))
        triggers = self._format.triggers_for(tool.name for tool in tools)
        return Calls(
            triggers=dict.fromkeys(triggers, state),
            leads=self._format.leads,
            grammar=grammar,
            markers=self._markers,
            notices=[notice for tool in compiled for notice in tool.notices],
        )

    def _freed(self, plain: _CompiledTool, number: int) -> _CompiledTool:
        """Lets the optional keys of a tool that compiles come at any place, or else warns."""
        try:
            freed = self._compile_tool(plain.tool, number, frees_order=True)
            self._grammar([freed])
        except (RequestError, TooComplexError):
            notice = _notice(plain.tool, KEY_ORDER_FIXED.code, KEY_ORDER_FIXED.message)
            return plain._replace(notices=[*plain.notices, notice])
        return freed._replace(notices=plain.notices)

    def _grammar(self, tools: Sequence[_CompiledTool], schema: Schema | None = None) -> Grammar:
        format = self._format
        more = f"({spelling(format.between)} call)*" if self._several else ""
        rule_names = [tool.rules[0].partition(":")[0] for tool in tools]
        rules = [
            f"start: SPACE? {spelling(format.start)} call {more} {spelling(format.end)} SPACE?",
            f"call: {' | '.join(rule_names)}",
            *(rule for tool in tools for rule in tool.rules),
            *_LEXEMES,
        ]
        matcher = compile_lark("\n".join(rules), self._vocabulary, self._tokenizer, schema)
        return Grammar(matcher, self._tokenizer, "tools")

    def _compile_tool(self, tool: Tool, number: int, *, frees_order: bool = False) -> _CompiledTool:
        """Translates one tool into rules, whose names all have its `number`."""
        format = self._format
        schema = prepare(_as_object(tool.parameters), self._vocabulary)
        translation = Translation(schema.schema, f"tool{number}", frees_order=frees_order)
        try:
            if isinstance(format.notation, Tags):
                arguments = translation.tagged(format.notation) + " SPACE?"
            elif format.notation == "gemma":
                arguments = translation.gemma()
            else:
                arguments = translation.json()
        except (AttributeError, KeyError, TypeError, RecursionError):  # a keyword's value is odd
            raise RequestError(INVALID) from None
        notices = [_notice(tool, notice.code, notice.message) for notice in schema.notices]
        if lost := listed(sorted(translation.not_held)):
            cause = f"{lost} cannot be enforced in this model's format for calls. Drop that."
            if tool.strict:
                raise RequestError(cause)
            notices.append(_notice(tool, "not_enforced", cause))
        heads = " | ".join(spelling(head, tool.name) for head in format.heads)
        tails = " | ".join(spelling(tail) or '""' for tail in format.tails)
        rules = [f"tool{number}: ({heads}) {arguments} ({tails})", *translation.rules]
        spec = JsonSpec(schema.keys, schema.shape)
        signature = Signature(tool.name, spec, translation.parameters)
        return _CompiledTool(tool, rules, signature, notices)

    def _compile_alone(self, tool: Tool, number: int) -> _CompiledTool:
        """Compiles one tool, and raises if a grammar of just that tool fails."""
        compiled = self._compile_tool(tool, number)
        self._grammar([compiled], prepare(tool.parameters, self._vocabulary).schema)
        return compiled

    def _compile_loosely(self, tool: Tool, number: int) -> _CompiledTool:
        """Compiles as much of a tool's schema as can be enforced, and warns of the rest."""
        try:
            return self._compile_alone(tool, number)
        except RequestError as error:
            if tool.strict:
                raise RequestError(f"{quote(tool.name)} is strict, but {error}") from None
            notice = _notice(tool, "not_enforced", f"Its arguments may be invalid, since {error}")
        loose = tool._replace(parameters=self._enforceable_part(tool, number))
        return self._compile_tool(loose, number)._replace(notices=[notice])

    def _enforceable_part(self, tool: Tool, number: int) -> Schema:
        """Returns a looser schema for a tool whose own does not compile.

        Each parameter keeps its schema if that compiles alone, or else its type, or else nothing.
        """
        whole = tool.parameters
        properties = whole.get("properties")
        if not isinstance(properties, dict) or not 0 < len(properties) <= _MOST_TRIED_SINGLY:
            return {}
        definitions = {name: whole[name] for name in ("$defs", "definitions") if name in whole}

        def compiles(schema: Schema) -> bool:
            try:
                self._compile_alone(tool._replace(parameters=schema), number)
            except RequestError:
                return False
            return True

        def loosened(child: Any) -> Any:
            only_type = {"type": child.get("type")} if isinstance(child, dict) else {}
            for attempt in (child, only_type):
                if compiles(definitions | {"properties": {"key": attempt}}):
                    return attempt
            return {}

        loose_properties = {key: loosened(child) for key, child in properties.items()}
        all_optional = definitions | {"properties": loose_properties}
        with_required = all_optional | {"required": whole.get("required", [])}
        for attempt in (with_required, all_optional):
            if compiles(attempt):
                return attempt
        return {}


def _as_object(schema: Schema) -> Schema:
    """Arguments are an object. If a tool lists its parameters, it is given no others."""
    whole = resolved(schema, schema)
    if not isinstance(whole.get("type", []), str | list):
        raise RequestError(INVALID)
    if "object" not in (types_of(whole) or ["object"]):
        raise RequestError('its parameters are not of type "object". Wrap them in one.')
    typed = schema if "$ref" in schema else schema | {"type": "object"}
    properties = schema.get("properties")
    if not isinstance(properties, dict) or schema.keys() & _OPENS_KEYS:
        return typed
    required = schema.get("required")
    names = list(properties)  # a faulty `required` may hold what no dictionary can look up
    if isinstance(required, list) and any(key not in names for key in required):
        return typed
    return typed | {"additionalProperties": False}


def _notice(tool: Tool, code: str, message: str) -> Notice:
    return Notice(code, "tools", f"The tool {quote(tool.name)}: {message}")
