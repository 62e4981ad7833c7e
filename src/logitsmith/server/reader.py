"""Turns a request's fields into work for the backend, under the server's rules and limits.

It runs on worker threads, since compiling may take a while.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from logitsmith.api.replies import Decision, Reply
from logitsmith.backends.backend import (
    Backend,
    Chat,
    Completion,
    Job,
    Relay,
    Relayed,
    Request,
    known_vocabulary,
    with_messages_of,
)
from logitsmith.chat.fields import CHAT_FIELDS, validated
from logitsmith.decoding.options import Options, parse_options
from logitsmith.errors import Notice, RequestError, blame, quote, suggestion
from logitsmith.pacing import paced
from logitsmith.rules.fields import rules_from_fields, scope_of
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.shorthands import RULE_FIELDS
from logitsmith.server.config import Config
from logitsmith.server.fields import ALIASES, canonical, without_rules
from logitsmith.server.http.encoding import to_json

Json = dict[str, Any]

_RULES = (*RULE_FIELDS, "rule_sets")
_OPTIONS = tuple(name for name in Options.model_fields if name != "processors")
GENERATION = (*_RULES, *_OPTIONS, "stream", "stream_options")


@cache
def _controls_among(known: tuple[str, ...]) -> frozenset[str]:
    """Returns the fields whose misspellings are refused, on a route that reads the `known` ones."""
    names = {*GENERATION, *known} - {"messages", "prompt"}
    return frozenset(names | {alias for alias, name in ALIASES.items() if name in names})


class Tokenize(BaseModel):
    """The body of `/tokenize`."""

    content: str = Field(validation_alias=AliasChoices("content", "prompt"))
    add_special: bool = False
    parse_special: bool = True
    with_pieces: bool = False


class Detokenize(BaseModel):
    """The body of `/detokenize`."""

    tokens: list[int] = []


class Reader:
    """Reads what all dialects share, and the bodies of the routes that have no dialect."""

    def __init__(self, backend: Backend, config: Config) -> None:
        self.backend, self._config, self._limits = backend, config, config.limits
        self.rules = config.rules
        self.proxy = backend if isinstance(backend, Relay) else None

    def fields(
        self, body: Json, known: tuple[str, ...], controls: frozenset[str] | None = None
    ) -> tuple[Json, list[Notice]]:
        """Returns the `known` fields under their canonical names, and warnings about the others."""
        controls = controls or _controls_among(known)
        strict, passes_on = self._config.strict, self.proxy is not None
        fields, notices = canonical(body, known, controls, strict=strict, passes_on=passes_on)
        return {"repeatable": self._config.repeatable} | fields, notices

    def relayed(self, path: str, body: Json, known: tuple[str, ...]) -> Relayed | None:
        """Behind a proxy, prepares a request to go on as it is, if no rule at all concerns it."""
        if not self.proxy or self._config.rules:
            return None
        free = without_rules(body, known, _controls_among(known), strict=self._config.strict)
        return None if free is None else self.proxy.relay(path, free, self.rules)

    def chat(self, fields: Json) -> Chat:
        """Reads a conversation, with the server's defaults for the fields that shape its prompt."""
        messages, tools = fields.get("messages"), fields.get("tools")
        if isinstance(tools, list):
            self._limits.check("tools", len(tools), "tools", "tools")
            self._limits.check("grammar_bytes", _json_size(tools, "tools"), "tools", "bytes")
        defaults: Json = {"reasoning_format": self._config.reasoning_format}
        match messages:
            case [_, *_, {"role": "assistant", **last}] if not last.get("tool_calls"):
                defaults["continue_final_message"] = self._config.continue_assistant
        return Chat(messages, defaults | {k: fields[k] for k in CHAT_FIELDS if k in fields})

    def request(
        self, prompts: Sequence[Chat | Completion], fields: Json, notices: list[Notice]
    ) -> Request:
        """Reads the options and the rules, and puts the server's rules before those."""
        check = self._limits.check
        options = parse_options({name: fields[name] for name in _OPTIONS if name in fields})
        check("choices", options.n * len(prompts), "n" if options.n > 1 else "prompt", "choices")
        check("stops", len(options.stop), "stop", "stop strings")
        check("grammar_bytes", len(options.grammar), "grammar", "bytes")
        if options.response_format:
            size = _json_size(options.response_format, "response_format")
            check("grammar_bytes", size, "response_format", "bytes")
        rules, warnings = self._rules(fields)
        if isinstance(chat := prompts[0], Chat) and rules.needs_messages():
            check("copied", _json_size(chat.messages, "messages"), "messages", "bytes to protect")
        return Request(
            prompts,
            options,
            rules,
            notices + warnings,
            most_held=self._limits.held,
            passed=fields.get("passed", {}),
        )

    def check_echo(self, value: object, param: str, times: int = 1) -> None:
        """Refuses a field that a response repeats, if that is too much or cannot be JSON."""
        self._limits.check("body_bytes", times * _json_size(value, param), param, "bytes to repeat")

    def generate(self, request: Request) -> Job:
        job, options = self.backend.generate(request), request.options
        if options.alternatives is not None:
            context, count = self.backend.context, len(request.prompts)
            written = context if options.max_tokens in (None, -1) else options.max_tokens or 0
            tokens = min(count * context, count * written + options.echo * job.prompt_tokens)
            values = options.n * tokens * (options.alternatives + 1)
            self._limits.check("logprobs", values, "logprobs", "values")
        return job

    def choose(self, body: Json) -> Job:
        refused = frozenset((*_RULES, "response_format", "grammar", "repeatable"))
        known = ("messages", "prompt", "options", "repeatable", "chat_template_kwargs")
        fields, notices = self.fields(body, known, refused)
        if ("messages" in fields) == ("prompt" in fields):
            raise RequestError("Give either messages or prompt.", param="messages")
        if isinstance(options := fields.get("options"), list):
            self._limits.check("options", len(options), "options", "options")
        prompt = self.chat(fields) if "messages" in fields else Completion(fields["prompt"])
        return self.backend.choose(self.request([prompt], fields, notices), options)

    def explain(self, body: Json) -> Json:
        """A whole request may be sent; only its rule fields are read."""
        fields, notices = self.fields(body, ("prompt", *GENERATION, "messages", *CHAT_FIELDS))
        (rules, warnings), first = self._rules(fields), len(self._config.rules)
        if "messages" in fields:
            rules = with_messages_of(self.chat(fields), rules)
        self._limits.check("explained", len(rules) - first, "rules", "rules to explain")
        return {"rules": self.backend.explain(rules, first)} | extension(notices + warnings)

    def tokenize(self, body: Json) -> Json:
        if body.get("content") is None and body.get("prompt") is None:
            raise RequestError("Give the text as content, or as prompt.", param="content")
        if body.get("content") == "" and body.get("prompt") is not None:
            body = body | {"content": None}  # an empty field is an absent one
        request, vocabulary = validated(Tokenize, body), self.backend.vocabulary
        self._limits.check("entries", len(request.content.encode()), "content", "bytes")
        ids = vocabulary.encoder.start_ids() if request.add_special else []
        ids += vocabulary.encoder.encode(request.content, request.parse_special)
        if not request.with_pieces:
            return {"tokens": ids}
        tokens = map(vocabulary.__getitem__, paced(ids, 4096))
        pieces = [{"id": i, "piece": t if t.encode() == b else list(b)} for i, b, t in tokens]
        return {"tokens": pieces}

    def detokenize(self, body: Json) -> Json:
        if isinstance(given := body.get("tokens"), list):
            self._limits.check("entries", len(given), "tokens", "tokens")
        tokens = validated(Detokenize, body).tokens
        with blame("tokens"):
            return {"content": self.backend.vocabulary.decode(tokens)}

    def _rules(self, fields: Json) -> tuple[RuleSet, list[Notice]]:
        config = self._config
        self._limits.check_rules(fields)
        own, notices = rules_from_fields(
            fields, known_vocabulary(self.backend), config.client_vocabulary
        )
        self._limits.check_parsed(own)
        named, scope = self._rule_sets(fields.get("rule_sets", [])), scope_of(fields)
        return RuleSet.join(config.rules, *(s.with_scope(scope) for s in named), own), notices

    def _rule_sets(self, names: object) -> Iterable[RuleSet]:
        sets, chosen = self._config.rule_sets, {}
        for name in names if isinstance(names, list) else [names]:
            if not isinstance(name, str) or name not in sets:
                fix = suggestion(name, sets) if sets else "Load it with --rule-set NAME=FILE."
                message = f"rule_sets: this server has no set {quote(name)}. {fix}"
                raise RequestError(message, param="rule_sets")
            chosen[name] = sets[name]
        return chosen.values()


def extension(notices: Iterable[Notice], *replies: Reply) -> Json:
    """Returns the field that logitsmith adds to every response."""
    warnings = [asdict(notice) for notice in dict.fromkeys(notices)]
    added = {"warnings": warnings, "rewinds": sum(reply.rewinds for reply in replies)}
    if spent := [reply.upstream_tokens for reply in replies if reply.upstream_tokens is not None]:
        added["upstream_tokens"] = sum(spent)
    return {"logitsmith": added}


def decided(decision: Decision) -> Json:
    """Returns the response of `/v1/choose`."""
    answer = {name: getattr(decision, name) for name in ("choice", "probabilities", "coverage")}
    return answer | extension(decision.warnings)


def _json_size(value: object, param: str) -> int:
    try:
        return len(to_json(value))
    except ValueError:
        message = f"{param}: it holds a number that is too large. Lower it."
        raise RequestError(message, param=param) from None
