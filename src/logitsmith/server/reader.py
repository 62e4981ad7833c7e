"""Turns a request's fields into work for the backend, under the server's rules and limits.

It runs on worker threads, since compiling may take a while.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import cache, partial
from typing import Any, NamedTuple

from logitsmith.api.messages import Message, message_as_json, parse_messages
from logitsmith.api.replies import Decision, Reply
from logitsmith.backends.backend import (
    Backend,
    Chat,
    Completion,
    Emit,
    Job,
    Relay,
    Relayed,
    Request,
    known_vocabulary,
    with_messages_of,
)
from logitsmith.chat.fields import CHAT_FIELDS, ChatFields
from logitsmith.decoding.options import Options, parse_options
from logitsmith.errors import Notice, RequestError, quote, suggestion
from logitsmith.pacing import paced
from logitsmith.rules.fields import rules_from_fields, scope_of
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.shorthands import RULE_FIELDS
from logitsmith.server.audit.transcript import Returned, Transcript
from logitsmith.server.config import Config
from logitsmith.server.fields import ALIASES, canonical, without_rules
from logitsmith.server.http.encoding import to_json
from logitsmith.server.policies.fallback import rule_against, with_fallback

Json = dict[str, Any]

_RULES = (*RULE_FIELDS, "rule_sets")
_OPTIONS = tuple(name for name in Options.model_fields if name != "processors")
GENERATION = (*_RULES, *_OPTIONS, "stream", "stream_options")


class Relayable(NamedTuple):
    """A route that an upstream has too, so that a request under no rule can go on as it is.

    Attributes:
        fields: Those that the route reads.
        read: Makes out what the upstream's response to a request holds, for the record.
        headers: Those of the client's that go with the body.
    """

    fields: tuple[str, ...]
    read: Callable[[Json, bytes], Returned]
    headers: Mapping[str, str] = {}


@cache
def _controls_among(known: tuple[str, ...]) -> frozenset[str]:
    """Returns the fields whose misspellings are refused, on a route that reads the `known` ones."""
    names = {*GENERATION, *known} - {"messages", "prompt"}
    return frozenset(names | {alias for alias, name in ALIASES.items() if name in names})


class Reader:
    """Reads one request: what all dialects share, or the body of one of the server's own routes.

    Attributes:
        backend: What does the work.
        proxy: The same backend, if it stands in front of an upstream.
        rules: The server's own, which hold for this request.
        transcript: Of the request, for its record.
        stored_responses: What is known of those that an upstream stores.
        keeps_policies_apart: Whether there may be several.
        listeners: Each is given the job when that starts, and gets its events before the client.
        limits: How much one request may ask for.
    """

    def __init__(self, backend: Backend, config: Config, transcript: Transcript) -> None:
        self.backend = backend
        self.proxy = backend if isinstance(backend, Relay) else None
        self.rules = transcript.policy.rules
        self.transcript = transcript
        self.limits = config.limits
        self._config = config
        self._policy = transcript.policy
        self.listeners: list[Callable[[Job, Emit], Emit]] = []
        self.stored_responses = config.stored_responses
        self.keeps_policies_apart = config.policies.current.is_from_file

    def fields(
        self,
        body: Json,
        known: tuple[str, ...],
        controls: frozenset[str] | None = None,
        *,
        is_translated: bool = False,
    ) -> tuple[Json, list[Notice]]:
        """Returns the `known` fields under their canonical names, and warnings about the others."""
        fields, notices = canonical(
            body,
            known,
            controls or _controls_among(known),
            strict=self._config.strict,
            passes_on=self.proxy is not None,
            is_translated=is_translated,
        )
        return {"repeatable": self._config.repeatable} | fields, notices

    def relayed(self, path: str, body: Json, relayable: Relayable) -> Relayed | None:
        """Behind a proxy, prepares a request to go on as it is, if no rule at all concerns it."""
        if not self.proxy or self.rules:
            return None
        known = relayable.fields
        free = without_rules(body, known, _controls_among(known), strict=self._config.strict)
        if free is None:
            return None
        job = self.proxy.relay(path, free, self.rules, relayable.headers)
        if self._policy.shadow or self._config.recorder.log:
            self.transcript.expect_relayed(partial(relayable.read, free))
            self.listeners.append(self._transcribing)
        return job

    def is_native(self, path: str, body: Json) -> bool:
        """Whether a request is to reach an upstream in its own dialect, and not as a chat."""
        return self.proxy is not None and self.proxy.takes_natively(path, body, self.rules)

    def chat(self, messages: Sequence[Message], fields: Json) -> Chat:
        """Returns a chat of one message or more, with the fields that shape its prompt."""
        tools = fields.get("tools")
        if isinstance(tools, list):
            self.limits.check("tools", len(tools), "tools", "tools")
            self.limits.check("grammar_bytes", _json_size(tools, "tools"), "tools", "bytes")
        given = {name: fields[name] for name in CHAT_FIELDS if name in fields}
        return Chat(messages, self._chat_defaults(messages) | given)

    def request(
        self, prompts: Sequence[Chat | Completion], fields: Json, notices: list[Notice]
    ) -> Request:
        """Reads the options and the rules, and puts the server's rules before those."""
        check = self.limits.check
        options = parse_options({name: fields[name] for name in _OPTIONS if name in fields})
        check("choices", options.n * len(prompts), "n" if options.n > 1 else "prompt", "choices")
        check("stops", len(options.stop), "stop", "stop strings")
        check("grammar_bytes", len(options.grammar), "grammar", "bytes")
        if options.response_format:
            size = _json_size(options.response_format, "response_format")
            check("grammar_bytes", size, "response_format", "bytes")
        rules, warnings = self._rules(fields)
        first = prompts[0]
        if isinstance(first, Chat) and rules.needs_messages():
            messages = [message_as_json(message) for message in paced(first.messages, 256)]
            check("copied", _json_size(messages, "messages"), "messages", "bytes to protect")
        return Request(
            prompts,
            options,
            rules,
            notices + warnings,
            most_held=self.limits.held,
            cache_owner=self._policy.name,
            passed=fields.get("passed", {}),
        )

    def check_echo(self, value: object, param: str, times: int = 1) -> None:
        """Refuses a field that a response repeats, if that is too much or cannot be JSON."""
        self.limits.check("body_bytes", times * _json_size(value, param), param, "bytes to repeat")

    def generate(self, request: Request) -> Job:
        """Prepares a request's job, and refuses it if it could return too many logprobs."""
        job = self.backend.generate(self.transcript.observed(request))
        self.transcript.model = job.model or self.backend.name
        self.listeners.append(self._transcribing)
        if fallback := self._fallback_for(request):
            self.listeners.append(lambda _job, emit: with_fallback(emit, fallback))
        options = request.options
        if options.alternatives is None:
            return job
        context = self.backend.context
        prompts = len(request.prompts)
        written = context if options.max_tokens in (None, -1) else options.max_tokens or 0
        echoed = job.prompt_tokens if options.echo else 0
        tokens = min(prompts * context, prompts * written + echoed)
        values = options.n * tokens * (options.alternatives + 1)
        self.limits.check("logprobs", values, "logprobs", "values")
        return job

    def start(self, job: Job, emit: Emit) -> None:
        """Starts the request's job, whose events go to `emit`."""
        for listener in self.listeners:
            emit = listener(job, emit)
        job.emit = emit
        self.backend.start(job)

    def choose(self, body: Json) -> Job:
        """Prepares the job for a request to `/v1/choose`."""
        refused = frozenset((*_RULES, "response_format", "grammar", "repeatable"))
        known = ("messages", "prompt", "options", "repeatable", "chat_template_kwargs")
        fields, notices = self.fields(body, known, refused)
        if ("messages" in fields) == ("prompt" in fields):
            raise RequestError("Give either messages or prompt.", param="messages")
        options = fields.get("options")
        if isinstance(options, list):
            self.limits.check("options", len(options), "options", "options")
        prompt: Chat | Completion
        if "messages" in fields:
            prompt = self.chat(parse_messages(fields["messages"]), fields)
        else:
            prompt = Completion(fields["prompt"])
        return self.backend.choose(self.request([prompt], fields, notices), options)

    def explain(self, body: Json) -> Json:
        """Returns the response of `/v1/rules/explain`, whose body may be a whole request."""
        fields, notices = self.fields(body, ("prompt", *GENERATION, "messages", *CHAT_FIELDS))
        rules, warnings = self._rules(fields)
        if "messages" in fields and rules.needs_messages():
            rules = with_messages_of(Chat(parse_messages(fields["messages"])), rules)
        first = len(self.rules)  # the server's own come before it, and are not explained
        self.limits.check("explained", len(rules) - first, "rules", "rules to explain")
        return {"rules": self.backend.explain(rules, first)} | extension(notices + warnings)

    def _transcribing(self, _job: Job, emit: Emit) -> Emit:
        return self.transcript.listening(emit)

    def _fallback_for(self, request: Request) -> str:
        """Returns the policy's fallback, unless one of the request's own rules keeps it out."""
        fallback = self._policy.fallback
        own = request.rules.visible()
        if fallback and own and rule_against(fallback, with_messages_of(request.prompts[0], own)):
            return ""
        return fallback

    def _chat_defaults(self, messages: Sequence[Message]) -> Json:
        """Returns only those that the operator changed: an upstream gets each field that is set."""
        defaults: Json = {}
        if self._config.reasoning_format != ChatFields.model_fields["reasoning_format"].default:
            defaults["reasoning_format"] = self._config.reasoning_format
        last = messages[-1]
        is_continuable = len(messages) > 1 and last.role == "assistant" and not last.calls
        if self._config.continue_assistant and is_continuable:
            defaults["continue_final_message"] = True
        return defaults

    def _rules(self, fields: Json) -> tuple[RuleSet, list[Notice]]:
        self.limits.check_rules(fields)
        own, notices = rules_from_fields(
            fields, known_vocabulary(self.backend), self._config.client_vocabulary
        )
        self.limits.check_parsed(own)
        named = self._rule_sets(fields.get("rule_sets", []))
        scope = scope_of(fields)
        scoped = [rule_set.with_scope(scope) for rule_set in named]
        return RuleSet.join(self.rules, *scoped, own), notices

    def _rule_sets(self, names: object) -> Iterable[RuleSet]:
        if not isinstance(names, list):
            names = [names]
        sets = self._policy.rule_sets
        chosen = {}
        for name in names:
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
    added["matches"] = _summed_matches(replies)
    spent = [reply.upstream_tokens for reply in replies if reply.upstream_tokens is not None]
    if spent:
        added["upstream_tokens"] = sum(spent)
    return {"logitsmith": added}


def _summed_matches(replies: Iterable[Reply]) -> list[Json]:
    counts = Counter[tuple[str, str, str]]()
    for reply in replies:
        for matches in reply.matches:
            counts[matches.rule, matches.action, matches.part] += matches.count
    return [
        {"rule": rule, "action": action, "part": part, "count": count}
        for (rule, action, part), count in counts.items()
    ]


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
