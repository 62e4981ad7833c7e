"""The grammar that holds a model to the offered tools, once a call has begun."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from logitsmith.errors import Notice, RequestError, listed, quote
from logitsmith.grammar.arguments import Translation, spelling
from logitsmith.grammar.grammar import Grammar, compile_lark, json_rule, prepare
from logitsmith.grammar.subschemas import INVALID, Schema, resolved, types_of
from logitsmith.grammar.tokenizer import tokenizer_for
from logitsmith.matching.calls import CallFormat, Signature, Tags, calls_state
from logitsmith.matching.sections import JsonSpec, State
from logitsmith.pacing import paced
from logitsmith.vocab.table import TokenTable

_LEXEMES = ("SPACE: /[ \\n]{1,8}/", "ANY: /(?s:.)/")
_MOST_TRIED_SINGLY = 64  # parameters of a tool whose schema fails as a whole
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


class _Compiled(NamedTuple):
    """One tool's share of the grammar. Its first rule is the whole call."""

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
        (Calls, format, several, key),
        lambda: _Compiler(format, vocabulary, several).compile(tools),
        lambda _: (1 << 20) + 200 * len(key),
    )


class _Compiler:
    """Compiles each tool into rules, and all their rules into one grammar."""

    def __init__(self, format: CallFormat, vocabulary: TokenTable, several: bool) -> None:
        self._format, self._vocabulary, self._several = format, vocabulary, several
        self._markers = vocabulary.control_ids_in(" ".join(format.spellings()))
        self._tokenizer = tokenizer_for(vocabulary, self._markers)

    def compile(self, tools: Sequence[Tool]) -> Calls:
        try:
            each = [self._tool(tool, number) for number, tool in enumerate(paced(tools))]
            grammar = self._grammar(each)
        except RequestError:  # the tools are then compiled one by one, to find those at fault
            each = [self._loosened(tool, number) for number, tool in enumerate(paced(tools))]
            grammar = self._grammar(each)
        state = calls_state(self._format, (one.signature for one in each))
        triggers = dict.fromkeys(self._format.triggers_for(tool.name for tool in tools), state)
        notices = [notice for one in each for notice in one.notices]
        return Calls(triggers, self._format.leads, grammar, self._markers, notices)

    def _grammar(self, tools: Sequence[_Compiled], schema: Schema | None = None) -> Grammar:
        format = self._format
        more = f"({spelling(format.between)} call)*" if self._several else ""
        rules = [
            f"start: SPACE? {spelling(format.start)} call {more} {spelling(format.end)} SPACE?",
            f"call: {' | '.join(tool.rules[0].partition(':')[0] for tool in tools)}",
            *(rule for tool in tools for rule in tool.rules),
            *_LEXEMES,
        ]
        matcher = compile_lark("\n".join(rules), self._vocabulary, self._tokenizer, schema)
        return Grammar(matcher, self._tokenizer, "tools")

    def _tool(self, tool: Tool, number: int) -> _Compiled:
        format, schema = self._format, prepare(_as_object(tool.parameters), self._vocabulary)
        translation = Translation(schema.schema, f"tool{number}")
        try:
            if isinstance(format.notation, Tags):
                arguments = translation.tagged(format.notation) + " SPACE?"
            elif format.notation == "gemma":
                arguments = translation.gemma()
            else:
                translation.rules.append(f"tool{number}_json: {json_rule(schema.schema)}")
                arguments = f"tool{number}_json"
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
        return _Compiled(rules, Signature(tool.name, spec, translation.parameters), notices)

    def _alone(self, tool: Tool, number: int) -> _Compiled:
        """Compiles one tool, and raises if a grammar of just that tool fails."""
        compiled = self._tool(tool, number)
        self._grammar([compiled], prepare(tool.parameters, self._vocabulary).schema)
        return compiled

    def _loosened(self, tool: Tool, number: int) -> _Compiled:
        """Compiles as much of a tool's schema as can be enforced, and warns of the rest."""
        try:
            return self._alone(tool, number)
        except RequestError as error:
            if tool.strict:
                raise RequestError(f"{quote(tool.name)} is strict, but {error}") from None
            notice = _notice(tool, "not_enforced", f"Its arguments may be invalid, since {error}")
        whole, own = tool.parameters, tool.parameters.get("properties")
        own = own if isinstance(own, dict) and len(own) <= _MOST_TRIED_SINGLY else {}
        shared = {name: whole[name] for name in ("$defs", "definitions") if name in whole}

        def holds(schema: Schema) -> bool:
            with suppress(RequestError):
                return bool(self._alone(tool._replace(parameters=schema), number))
            return False

        def looser(child: Any) -> Any:
            typed = {"type": child.get("type")} if isinstance(child, dict) else {}
            tries = (c for c in (child, typed) if holds(shared | {"properties": {"key": c}}))
            return next(tries, {})

        kept = shared | {"properties": {key: looser(child) for key, child in own.items()}}
        tries = [kept | {"required": whole.get("required", [])}, kept] if own else []
        loose = tool._replace(parameters=next(filter(holds, tries), {}))
        return self._tool(loose, number)._replace(notices=[notice])


def _as_object(schema: Schema) -> Schema:
    """Arguments are an object. If a tool lists its parameters, it is given no others."""
    if "object" not in (types_of(resolved(schema, schema)) or ["object"]):
        raise RequestError('its parameters are not of type "object". Wrap them in one.')
    own, required = schema.get("properties"), schema.get("required")
    required = required if isinstance(required, list) else []
    is_listed = isinstance(own, dict) and all(key in [*own] for key in required)
    is_listed = is_listed and not schema.keys() & _OPENS_KEYS
    typed = schema if "$ref" in schema else schema | {"type": "object"}
    return typed | {"additionalProperties": False} if is_listed else typed


def _notice(tool: Tool, code: str, message: str) -> Notice:
    return Notice(code, "tools", f"The tool {quote(tool.name)}: {message}")
