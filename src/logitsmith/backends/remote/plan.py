"""A request for an upstream, checked and compiled. All that can be refused is refused here."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from logitsmith.api import notices
from logitsmith.api.messages import Message, message_as_json
from logitsmith.api.parts import PARTS, Part
from logitsmith.backends.backend import (
    Chat,
    Completion,
    NativeBody,
    Request,
    sources_of,
    with_messages_of,
)
from logitsmith.backends.remote.json_format import JsonFormat
from logitsmith.backends.remote.review import Reviewer
from logitsmith.backends.remote.token_rules import token_fields
from logitsmith.backends.remote.upstream.abilities import Findings
from logitsmith.backends.remote.upstream.concessions import Concessions
from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import PartialReply, UpstreamRequest
from logitsmith.backends.remote.upstream.openai import Upstream
from logitsmith.backends.remote.upstream.refusals import ClientsChoices
from logitsmith.backends.remote.upstream.route import Route, Routing, routing_for
from logitsmith.chat.fields import ChatFields, offered_tools, parse_fields
from logitsmith.chat.template_messages import template_messages
from logitsmith.checking.finders.pattern_index import refuse_crowds
from logitsmith.checking.goals.goal import GoalFactory
from logitsmith.checking.goals.goals import before_answer, faults_in
from logitsmith.checking.goals.length import MinTokens
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.stops import Stops
from logitsmith.decoding.screen import HiddenRules, hidden_rules
from logitsmith.decoding.urgency import check_room_for_debts
from logitsmith.errors import Notice, RequestError, blame
from logitsmith.grammar.grammar import schema_of
from logitsmith.pacing import paced
from logitsmith.rules.actions.table import is_goal
from logitsmith.rules.compiled.conflicts import check_values
from logitsmith.rules.compiled.forms import with_forms
from logitsmith.rules.compiled.goals import goals_for, unused_in_format
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.reports.warnings import slips_in
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.sampling.chain import Chain
from logitsmith.sampling.samplers import Settings
from logitsmith.vocab.table import TokenTable

_PASSED_OPTIONS = ("min_tokens", "ignore_eos", "grammar")
_FOR_OWN_DRAWS = ("temperature", "top_k", "top_p", "min_p")  # they need no history


class RemotePlan:
    """What all the choices of a request share.

    Attributes:
        requests: The first one for each prompt. Its `written` is a message that the client began.
        routing: What the upstream can do for them.
        concessions: What has been left out because the upstream refused it.
        rules: The server's and the request's.
        matchers: The rules on each part's text.
        most_held: The characters that a reply may hold back.
        sources: What a reply could be copying.
        hidden: The server's rules for each part, if more than the judged text can be returned.
        goals: The answer's.
        writes: Whether any of those replaces or halts.
        tokens: The rules on tokens.
        draws_here: Whether a token can be drawn among the upstream's alternatives.
        chain: The samplers for a draw among the upstream's alternatives.
        has_format: Whether the answer is JSON or has a grammar.
        json: Set if the answer is JSON.
        tools: The offered ones, by name.
        must_call: Whether `tool_choice` asks for one of them.
        thought_budget: The tokens after which a thought is closed here, if there is such a number.
        retried_parts: Those in which a rule can have the model asked again.
        may_ask_again: False if a second request would change something that the upstream keeps.
    """

    def __init__(
        self,
        request: Request,
        model: str,
        upstream: Upstream,
        findings: Findings,
        vocabulary: TokenTable | None,
    ) -> None:
        options = request.options
        self.options = options
        self.upstream = upstream
        self.findings = findings
        self.abilities = findings.abilities
        self.vocabulary = vocabulary
        self.concessions = Concessions(request.optional)
        self.is_streamed = request.stream
        self.observers = request.observers
        self.wants_odds = request.wants_odds
        first = request.prompts[0]
        rules = with_forms(with_messages_of(first, request.rules))
        self.rules = rules
        self.matchers = matchers_for(rules)
        self.most_held = request.most_held
        self.sources = sources_of(request.prompts)
        self.hidden: dict[Part, HiddenRules] = {}
        if request.wants_odds or options.stop or options.alternatives is not None:
            self.hidden = hidden_rules(rules, self.matchers, vocabulary)
        self.writes = rules.has(Rule.writes)
        self.stops = Stops(options.stop)
        self.goals = goals_for(rules)
        with blame("response_format"):
            schema = schema_of(options.response_format)
        self.has_format = schema is not None or bool(options.grammar)
        unbegun = before_answer(self.goals, has_format=self.has_format)
        debts = unbegun.debts(0)
        if options.min_tokens:
            self.goals = [*self.goals, partial(MinTokens, options.min_tokens)]
        self.retried_parts = {part for part in PARTS if rules.in_part(part).has(_takes_text_back)}
        if _may_be_asked_for(rules, self.goals):
            self.retried_parts.add("answer")
        own: Json = {name: getattr(options, name) for name in _FOR_OWN_DRAWS}
        self.chain = Chain(Settings(**own))
        self.json = None if schema is None else JsonFormat(schema)

        fields, about_fields = self._fields(request.passed)
        chat = parse_fields(first.fields if isinstance(first, Chat) else {})
        offered = offered_tools(chat)
        self.tools = {tool.name: JsonFormat(tool.parameters) for tool in offered.callable}
        self.must_call = offered.must_call
        self.may_ask_again = True
        if isinstance(first, Chat) and first.native:
            self.tools = {name: JsonFormat(schema) for name, schema in first.native.tools.items()}
            self.may_ask_again = first.native.may_repeat
        self.requests = [
            self._first_request(model, prompt, fields, chat) for prompt in paced(request.prompts)
        ]
        routings = [routing_for(one, upstream, self.abilities) for one in self.requests]
        self.routing = min(routings, key=lambda routing: len(routing.resumes))
        features = self.routing.features
        self.tokens = token_fields(
            rules if isinstance(first, Chat) else rules.in_part("answer"),
            vocabulary,
            upstream.export_target if features.takes_bias else None,
        )
        self._choose_draws()
        self._weighs_every_token = (
            debts or unbegun.shaping or options.lookback or rules.has(Rule.thins)
        )
        budget = chat.reasoning_budget_tokens
        is_ours = "reasoning" in self.routing.resumes
        self.thought_budget = budget if is_ours and budget is not None and budget >= 0 else None
        self.requests = [self._completed(one) for one in self.requests]
        self._check()
        if self.max_tokens is not None and not self.must_call:
            # No token spans two words, so this many are needed with any tokenizer.
            words = sum(min(len(phrase.split()) for phrase in debt.phrases) for debt in debts)
            check_room_for_debts(words, self.max_tokens)
        self.notices = [
            *request.notices,
            *about_fields,
            *slips_in(rules.visible()),
            *self._doubts(),
        ]
        if self.has_format:
            self.notices += unused_in_format(rules)
        if isinstance(first, Completion) and rules.in_part("answer") is not rules:
            self.notices.append(notices.NO_PARTS)

    @property
    def max_tokens(self) -> int | None:
        return None if self.options.max_tokens == -1 else self.options.max_tokens

    def reviewer(self, part: Part) -> Reviewer:
        """Returns what judges a part's text, where it comes whole."""
        reviewer = Reviewer(part, self.matchers[part], self.most_held, sources=self.sources)
        if part != "answer":
            return reviewer
        has_grammar = bool(self.options.grammar)
        return reviewer._replace(
            json=self.json, has_grammar=has_grammar, stops=self.stops, goals=self.goals
        )

    @property
    def may_call(self) -> bool:
        return bool(self.tools or self.requests[0].fields.get("tools"))

    @property
    def holds_answer(self) -> bool:
        """Whether the answer must be whole to be judged, or cannot be asked to go on."""
        return self.has_format or self.requests[0].messages is None

    def route(self, routing: Routing | None = None) -> Route:
        """Returns the way to make one reply's requests: by this plan's routing, or by another."""
        clients = ClientsChoices(
            self.requests[0].fields, self.max_tokens, self.options.alternatives
        )
        return Route(
            self.upstream, self.findings, routing or self.routing, clients, self.concessions
        )

    def for_strings(self) -> "RemotePlan | None":
        """Returns the plan for continuing a string of a JSON answer as plain text, under the bans.

        It is None if the upstream cannot do that.
        """
        first = self.without_format(self.requests[0])
        routing = routing_for(first, self.upstream, self.abilities)
        if "answer" not in routing.resumes or first.written.part or self.options.grammar:
            return None
        plan = copy.copy(self)
        plan.requests = [first]
        plan.routing = routing
        plan.options = self.options.model_copy(update={"echo": False, "ignore_eos": False})
        plan.matchers = {
            part: matcher_for(self.rules.in_part(part).where(Rule.restricts)) for part in PARTS
        }
        plan.json = None
        plan.has_format = False
        plan.goals = []
        plan.observers = ()
        plan.writes = False
        plan.wants_odds = False
        plan.is_streamed = False
        plan._choose_draws()
        return plan

    def with_limit(self, max_tokens: int) -> "RemotePlan":
        plan = copy.copy(self)
        plan.options = self.options.model_copy(update={"max_tokens": max_tokens})
        return plan

    @staticmethod
    def without_format(request: UpstreamRequest) -> UpstreamRequest:
        fields = dict(request.fields)
        fields.pop("response_format", None)
        return request._replace(fields=fields)

    def _choose_draws(self) -> None:
        features = self.routing.features
        has_alternatives = bool(features.alternatives) and self.findings.method != "redraw"
        self.draws_here = has_alternatives and self.tokens.shifts is not None
        self.may_stream_alternatives = (
            self.draws_here and features.streams_them and self.routing.resumes
        )

    def _fields(self, passed: Mapping[str, Any]) -> tuple[Json, list[Notice]]:
        options = self.options
        names = [name for name in Settings.model_fields if name in options.model_fields_set]
        samplers = {name: getattr(options, name) for name in names}
        given = {name: value for name, value in passed.items() if name != "model"}
        given |= {name: value for name in _PASSED_OPTIONS if (value := getattr(options, name))}
        if options.prediction:
            given["prediction"] = {"type": "content", "content": options.prediction}
        if self.json:
            given["response_format"] = options.response_format
        return self.upstream.fields(samplers, given)

    def _first_request(
        self, model: str, given: Chat | Completion, fields: Json, chat: ChatFields
    ) -> UpstreamRequest:
        if isinstance(given, Completion):
            with blame("prompt"):
                return UpstreamRequest(model, None, given.checked(), fields)
        if given.native:
            return _native_request(model, given.native)
        *earlier, last = given.messages
        is_asked = chat.continue_final_message or last.is_prefix
        is_continuable = last.role == "assistant" and not last.calls
        if is_asked and not is_continuable:
            message = "Only an assistant's text can be continued. End the messages with one."
            raise RequestError(message, param="continue_final_message")
        # An upstream that continues any last message of the assistant's will do so here too.
        is_usual = self.abilities.style.continuation == {}
        # What the client set goes on even at our default, since the upstream's may be another.
        own = chat.model_dump(exclude_unset=True)
        messages = given.messages
        written = PartialReply()
        if is_continuable and (is_asked or is_usual):
            messages = earlier
            written = _begun_in(last)
            own.pop("continue_final_message", None)
        if written.part:
            own.pop("add_generation_prompt", None)
        spelt = [message_as_json(message) for message in paced(messages, 256)]
        return UpstreamRequest(model, spelt, fields=fields | own, written=written)

    def _completed(self, request: UpstreamRequest) -> UpstreamRequest:
        fields = {**request.fields, **self.tokens.fields}
        if self.thought_budget is not None:
            del fields["reasoning_budget_tokens"]
        count = self.options.alternatives
        features = self.routing.features
        is_due = self._weighs_every_token or not self.upstream.keeps_prompts
        wants_odds = self.wants_odds and features.streams_them and self.routing.resumes
        if wants_odds or (self.may_stream_alternatives and is_due):
            count = features.alternatives
        return request._replace(fields=fields, max_tokens=self.max_tokens, alternatives=count)

    def _doubts(self) -> Iterator[Notice]:
        """Warns of the controls that may be lost on the route that the request takes."""
        request = self.requests[0]
        if request.messages is not None and not self.routing.is_rendered:
            for name in self.upstream.lacking_in_chat(request.fields):
                message = f"{name} has no effect: the upstream's route for this request lacks it."
                yield Notice("sampler_unused", name, message)
        name = "reasoning_budget_tokens"
        if name in request.fields:
            message = "This thought cannot be closed here, so its budget is left to the upstream."
            yield Notice("budget_passed_on", name, message)

    def _check(self) -> None:
        for name, is_refused, cause in self._limits():
            if is_refused:
                raise RequestError(f"{name}: {cause}.", param=name, code="unsupported")

    def _limits(self) -> Iterator[tuple[str, object, str]]:
        options = self.options
        features = self.routing.features
        written = self.requests[0].written
        wanted = options.alternatives
        here = "it needs the model in this process. Leave it out"
        yield "processors", options.processors, here
        yield "samplers", any(map(callable, options.samplers)), here
        yield "repeatable", options.repeatable, here
        yield "logprobs_mode", options.logprobs_mode == "rules", here
        yield "max_tokens", options.max_tokens == 0, "an upstream cannot write 0 tokens. Raise it"
        has_ids = any(not isinstance(request.prompt, str) for request in self.requests)
        yield (
            "echo",
            options.echo and (wanted is not None or has_ids),
            "through an upstream it takes a text, and no logprobs. Leave one out",
        )
        yield (
            "logprobs",
            wanted is not None and not features.streams_them,
            "the upstream does not stream them for such a request. Leave them out",
        )
        yield (
            "top_logprobs",
            (wanted or 0) > features.alternatives,
            f"the upstream gives {features.alternatives} at most. Ask for fewer",
        )
        takes_prefill = (
            self.requests[0].native_path or self.abilities.style.continuation is not None
        )
        continues = takes_prefill and written.part == "answer"
        yield (
            "continue_final_message",
            written.part and not (written.part in self.routing.resumes or continues),
            "the upstream cannot continue such a message. Put its text in the user's",
        )


def matchers_for(rules: RuleSet) -> dict[Part, Matcher]:
    """Compiles the rules on text for each part, or raises what every request under them would."""
    refuse_crowds(matcher_for(rules).patterns)
    check_values(rules)
    return {part: matcher_for(rules.in_part(part)) for part in PARTS}


def _may_be_asked_for(rules: RuleSet, goals: Sequence[GoalFactory]) -> bool:
    """Whether a goal can have an answer asked for again, after some of it has been sent."""
    for rule in rules.where(is_goal):
        if rule.option("per") or (rule.action == "count" and not rule.option("unit")):
            return True
    return bool(faults_in("", goals).shortfalls)


def _takes_text_back(rule: Rule) -> bool:
    is_on_text = rule.on_phrases or rule.on_characters
    return is_on_text and (rule.restricts() or rule.thins())


def _native_request(model: str, native: NativeBody) -> UpstreamRequest:
    return UpstreamRequest(
        model,
        messages=[],
        fields=native.fields,
        written=PartialReply(answer=native.prefill, part="answer" if native.prefill else None),
        native_path=native.path,
        native_headers=native.headers,
    )


def _begun_in(message: Message) -> PartialReply:
    """Returns the beginning of the reply, which the client has written as a message."""
    with blame("messages"):
        (begun,) = template_messages([message])
    thought = begun.get("reasoning_content", "")
    if begun["content"]:
        return PartialReply(thought, begun["content"], "answer")
    return PartialReply(thought, "", "reasoning" if thought else None)
