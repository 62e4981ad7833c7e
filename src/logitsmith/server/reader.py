"""From a request's JSON to work for the runtime. Runs off the event loop: it may take a while."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from logitsmith.backends.local.backend import Runtime
from logitsmith.backends.local.choose import Ballot
from logitsmith.backends.local.job import Job
from logitsmith.decoding.options import Options, explained, for_completion, parse_options
from logitsmith.decoding.plan import Prompt
from logitsmith.errors import Notice, RequestError, blame, quote, suggestion
from logitsmith.pacing import paced
from logitsmith.rules.compiled.constraints import compile_rules
from logitsmith.rules.fields import rules_from_fields
from logitsmith.rules.reports.explain import Explanation, explain
from logitsmith.rules.rule import Rule
from logitsmith.rules.shorthands import RULE_FIELDS
from logitsmith.server.config import Config
from logitsmith.server.fields import ALIASES, canonical
from logitsmith.server.http.encoding import to_json

Json = Mapping[str, Any]
Shape = TypeVar("Shape", bound=BaseModel)


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Delivery(BaseModel):
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()


class Tokenize(BaseModel):
    content: str = ""
    add_special: bool = False
    parse_special: bool = True
    with_pieces: bool = False


class Detokenize(BaseModel):
    tokens: list[int] = []


_RULES = (*RULE_FIELDS, "rule_sets")
_OPTIONS = tuple(name for name in Options.model_fields if name != "processors")
_COMPLETION = ("prompt", *_RULES, *_OPTIONS, *Delivery.model_fields)
_CHAT = ("messages", *(name for name in _COMPLETION if name not in ("prompt", "echo")))
_CHOOSE = ("messages", "prompt", "options", "repeatable")
_CONTROLS = frozenset((*_RULES, *_OPTIONS, *Delivery.model_fields, *ALIASES))


@dataclass(frozen=True, slots=True)
class Generation:
    job: Job
    chat: bool
    choices: int
    with_logprobs: bool
    stream: bool
    with_usage: bool


class Reader:
    def __init__(self, runtime: Runtime, config: Config) -> None:
        self._runtime = runtime
        self._config = config
        self._limits = config.limits

    def generation(self, body: Json, *, chat: bool, trace: bool = False) -> Generation:
        if chat and body.get("echo") is False:
            body = {**body, "echo": None}
        fields, notices = self._fields(body, _CHAT if chat else _COMPLETION, _CONTROLS)
        delivery = _validated(Delivery, fields)
        given = {name: fields[name] for name in _OPTIONS if name in fields}
        options = parse_options(given if chat else for_completion(given))
        prompts = self._prompts(fields, options.n, chat)
        self._check_options(options, prompts)
        rules, warnings = self._rules(fields)
        job = self._runtime.generation(
            prompts, options, rules, notices + warnings, stream=delivery.stream, trace=trace
        )
        return Generation(
            job,
            chat,
            choices=options.n * len(prompts),
            with_logprobs=options.alternatives is not None,
            stream=delivery.stream,
            with_usage=bool(delivery.stream_options.include_usage),
        )

    def ballot(self, body: Json) -> tuple[Ballot, list[Notice]]:
        fields, notices = self._fields(
            body, _CHOOSE, frozenset((*_RULES, "response_format", "grammar", "repeatable"))
        )
        if ("messages" in fields) == ("prompt" in fields):
            raise RequestError("Give either messages or prompt.", param="messages")
        if isinstance(options := fields.get("options"), list):
            self._limits.check("options", len(options), "options", "options")
        chat, prompter = "messages" in fields, self._runtime.prompter
        prompt = prompter.chat(fields["messages"]) if chat else prompter.raw(fields["prompt"])
        rules, repeatable = self._config.rules, fields["repeatable"]
        return self._runtime.ballot(
            prompt, options, rules, chat=chat, repeatable=repeatable
        ), notices

    def explanations(self, body: Json) -> tuple[list[Explanation], list[Notice]]:
        """A whole request may be sent; only its rule fields are read."""
        fields, notices = self._fields(body, (*_COMPLETION, "messages"), _CONTROLS)
        rules, warnings = self._rules(fields)
        runtime, first = self._runtime, len(self._config.rules)
        self._limits.check("explained", len(rules) - first, "rules", "rules to explain")
        controls = compile_rules(rules, runtime.vocabulary)
        return explain(controls, runtime.speakable, first), notices + warnings

    def tokenize(self, body: Json) -> list[Any]:
        request, vocabulary = _validated(Tokenize, body), self._runtime.vocabulary
        self._limits.check("entries", len(request.content.encode()), "content", "bytes")
        ids = vocabulary.encoder.start_ids() if request.add_special else []
        ids += vocabulary.encoder.encode(request.content, request.parse_special)
        if not request.with_pieces:
            return ids
        tokens = map(vocabulary.__getitem__, paced(ids, 4096))
        return [{"id": i, "piece": t if t.encode() == b else list(b)} for i, b, t in tokens]

    def detokenize(self, body: Json) -> str:
        if isinstance(given := body.get("tokens"), list):
            self._limits.check("entries", len(given), "tokens", "tokens")
        tokens = _validated(Detokenize, body).tokens
        with blame("tokens"):
            return self._runtime.vocabulary.decode(tokens)

    def _fields(
        self, body: Json, known: tuple[str, ...], controls: frozenset[str]
    ) -> tuple[dict[str, Any], list[Notice]]:
        fields, notices = canonical(body, known, controls, strict=self._config.strict)
        return {"repeatable": self._config.repeatable} | fields, notices

    def _prompts(self, fields: Json, n: int, chat: bool) -> list[Prompt]:
        given = fields.get("prompt")
        several = isinstance(given, list) and given and isinstance(given[0], str | list)
        prompts = list(given or ()) if several else [given]
        self._limits.check("choices", n * len(prompts), "n" if n > 1 else "prompt", "choices")
        prompter = self._runtime.prompter
        return (
            [prompter.chat(fields.get("messages"))]
            if chat
            else [*map(prompter.raw, paced(prompts))]
        )

    def _check_options(self, options: Options, prompts: list[Prompt]) -> None:
        check, context = self._limits.check, self._runtime.context.size
        check("stops", len(options.stop), "stop", "stop strings")
        check("grammar_bytes", len(options.grammar), "grammar", "bytes")
        if options.response_format:
            with blame("response_format"):
                size = _json_size(options.response_format)
            check("grammar_bytes", size, "response_format", "bytes")
        if options.alternatives is not None:
            written = context if options.max_tokens in (None, -1) else options.max_tokens or 0
            tokens = sum(min(context, written + options.echo * len(p.ids)) for p in prompts)
            check("logprobs", options.n * tokens * (options.alternatives + 1), "logprobs", "values")

    def _rules(self, fields: Json) -> tuple[tuple[Rule, ...], list[Notice]]:
        config = self._config
        self._limits.check_rules(fields)
        own, notices = rules_from_fields(fields, self._runtime.vocabulary, config.client_vocabulary)
        self._limits.check_parsed(own)
        return (*config.rules, *self._rule_sets(fields.get("rule_sets", [])), *own), notices

    def _rule_sets(self, names: object) -> list[Rule]:
        sets = self._config.rule_sets
        chosen = {}
        for name in names if isinstance(names, list) else [names]:
            if not isinstance(name, str) or name not in sets:
                fix = suggestion(name, sets) if sets else "Load it with --rule-set NAME=FILE."
                message = f"rule_sets: this server has no set {quote(name)}. {fix}"
                raise RequestError(message, param="rule_sets")
            chosen[name] = sets[name]
        return [rule for rules in chosen.values() for rule in rules]


def _validated(shape: type[Shape], fields: Json) -> Shape:
    try:
        return shape.model_validate({k: v for k, v in fields.items() if v is not None})
    except ValidationError as invalid:
        raise explained(invalid) from None


def _json_size(value: object) -> int:
    try:
        return len(to_json(value))
    except ValueError:
        raise RequestError("it holds a number that is too large. Lower it.") from None
