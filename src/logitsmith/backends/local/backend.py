"""The backend for a model that is loaded in this process."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import cast

from logitsmith import hub
from logitsmith.api.parts import PARTS
from logitsmith.backends.backend import (
    Chat,
    Description,
    Job,
    Request,
    Stats,
    sources_of,
    with_messages_of,
)
from logitsmith.backends.local.choose import ChooseJob
from logitsmith.backends.local.context import Context
from logitsmith.backends.local.generation import Prefill
from logitsmith.backends.local.job import LocalJob
from logitsmith.backends.local.prompts import PromptEncoder
from logitsmith.backends.local.scheduler import Scheduler
from logitsmith.chat.template import ChatTemplate
from logitsmith.checking.finders.pattern_index import refuse_crowds
from logitsmith.decoding.logits.markers import MarkerTokens
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.options import Options
from logitsmith.decoding.speculation.drafter import Acceptance
from logitsmith.engines.engine import Engine, Resources
from logitsmith.engines.loading import start_engine
from logitsmith.errors import ModelError, Notice, blame, quote
from logitsmith.pacing import paced
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.reports.explain import Explanation, explain
from logitsmith.rules.reports.warnings import hints_for_operator
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.gguf_header import is_gguf
from logitsmith.vocab.loading import from_path
from logitsmith.vocab.table import TokenTable

_LOG = logging.getLogger("logitsmith")
_MOST_COUNTED = 1 << 20  # tokens


class LocalBackend:
    """A `Backend` that decodes on an engine. `Backend` describes its methods."""

    def __init__(
        self,
        name: str,
        vocabulary: TokenTable,
        engine: Engine,
        cache_ram: int,
        drafts: bool = False,
    ) -> None:
        template = ChatTemplate(vocabulary)
        self.name = name
        self.context = engine.context
        self.parallel = engine.slots
        self.device = engine.device
        self.vocabulary = replace(vocabulary, end_ids=vocabulary.end_ids | template.end_of_turn())
        self._generatable = self.vocabulary.ordinary_or_end.copy()
        self._generatable[list(template.markers())] = True
        self._generatable[list(vocabulary.suppressed_ids)] = False
        self._generatable[engine.width :] = False
        self._prompts = PromptEncoder(self.vocabulary, engine.context, engine.width)
        self._context = Context(engine.context, engine.trained_context)
        for notice in self._context.warnings(engine.context):
            _LOG.warning("The context is %s tokens. %s", f"{engine.context:,}", notice.message)
        # So that the first request does not wait for the tables, the tokenizer or the validator.
        Constraints(RuleSet(), self.vocabulary)
        self.vocabulary.encoder.start_ids()
        Options.model_rebuild()
        self.formats = self._prompts.capabilities.summary()
        self._acceptance = Acceptance() if drafts else None
        self._scheduler = Scheduler(engine, cache_ram << 20, drafts=drafts)

    @staticmethod
    def load(source: hub.Source, resources: Resources) -> "LocalBackend":
        if not isinstance(source, str | os.PathLike):
            raise ModelError(f"A model is given by its name or path, not {quote(source)}.")
        path = hub.locate(source, weights=True)
        if path.suffix == ".safetensors":
            path = path.parent
        if not path.is_dir() and not is_gguf(path):
            raise ModelError(f"{path} is not a GGUF file. Give one, or a model's folder.")
        name = os.fspath(source)
        is_local = Path(name).expanduser().exists()
        name = Path(os.path.abspath(path)).name if is_local else name  # noqa: PTH100 (keeps links)
        vocabulary = from_path(path)
        engine = start_engine(path, resources)
        return LocalBackend(name, vocabulary, engine, resources.cache_ram, resources.drafts)

    def check(self, rules: RuleSet) -> list[Notice]:
        constraints = Constraints(rules.with_messages(()), self.vocabulary)
        refuse_crowds(constraints.matcher.patterns)
        parts = {part: constraints.in_part(part) for part in PARTS}
        parts["answer"].check_first_token(self._generatable)
        return hints_for_operator(constraints, self._generatable)

    def generate(self, request: Request) -> Job:
        options = request.options
        rules = with_messages_of(request.prompts[0], request.rules)
        constraints = Constraints(rules, self.vocabulary)
        is_chat = isinstance(request.prompts[0], Chat)
        thought = self._prompts.capabilities.thought if is_chat else None
        may_think = not (thought and MarkerTokens(constraints).is_blocked(thought.opens.strip()))
        encode = partial(
            self._prompts.encode,
            max_tokens=options.max_tokens,
            may_think=may_think,
            heals=is_chat and _may_heal(options, constraints),
        )
        prompts = [encode(prompt) for prompt in paced(request.prompts)]
        lengths = [len(prompt.ids) for prompt in prompts]
        if options.max_tokens != 0:
            with blame("min_tokens" if options.min_tokens else "max_tokens"):
                self._prompts.check_room(max(lengths) + max(options.min_tokens, 1))
        turn = prompts[0].turn if is_chat else self._prompts.raw_turn(options.stop)
        notices = [*request.notices, *prompts[0].notices]
        plan = LocalPlan(
            options,
            constraints,
            self._generatable,
            notices,
            turn=turn,
            observers=request.observers,
            wants_odds=request.wants_odds,
            most_held=request.most_held,
            sources=sources_of(request.prompts),
        )
        plan.check_room(self.context - max(lengths))
        # A draft changes a step's size, and with it the rounding.
        acceptance = None if options.repeatable else self._acceptance
        tasks = [
            Prefill(plan, prompt, number, self._context, request.stream, acceptance)
            for number, prompt in enumerate(prompts)
        ]
        return LocalJob(
            tasks,
            options.repeatable,
            prompt_tokens=sum(lengths),
            prompt_lengths=lengths,
            cache_owner=request.cache_owner,
        )

    def choose(self, request: Request, candidates: object) -> Job:
        (given,) = request.prompts
        prompt = self._prompts.encode(given, may_think=False)
        chat = isinstance(given, Chat)
        spaced = (
            not chat or bool(prompt.turn.prefill) or self._prompts.template.answers_after_space()
        )
        rules = with_messages_of(given, request.rules).in_part("answer")
        constraints = Constraints(rules, self.vocabulary)
        with blame("options"):
            job = ChooseJob(prompt.ids, candidates, constraints, chat=chat, spaced=spaced)
            self._prompts.check_room(job.length)
        job.notices[:0] = [*request.notices, *prompt.notices]
        job.notices += self._context.warnings(job.length)
        job.repeatable = request.options.repeatable
        job.cache_owner = request.cache_owner
        return job

    def explain(self, rules: RuleSet, first: int) -> list[Explanation]:
        return explain(Constraints(rules, self.vocabulary), self._generatable, first)

    def render(self, chat: Chat, rules: RuleSet) -> tuple[str, Sequence[Notice]]:
        prompt = self._prompts.encode(chat)
        start = self.vocabulary.encoder.start_ids()
        return (prompt.text or "").removeprefix(self.vocabulary.decode(start)), prompt.notices

    def count(self, request: Request) -> tuple[int, Sequence[Notice]]:
        prompt = self._long_prompts.encode(request.prompts[0])
        return len(prompt.ids), prompt.notices

    @cached_property
    def _long_prompts(self) -> PromptEncoder:
        return PromptEncoder(self.vocabulary, _MOST_COUNTED, len(self.vocabulary))

    def describe(self, rules: RuleSet) -> Description:
        tokens = self.vocabulary.template_tokens
        template = self.vocabulary.chat_template or ""
        return Description(
            template,
            bos_token=tokens.get("bos_token", ""),
            eos_token=tokens.get("eos_token", ""),
            thinks=self._prompts.capabilities.thought is not None,
        )

    def start(self, job: Job) -> None:
        self._scheduler.submit(cast(LocalJob, job))

    def check_open(self) -> None:
        self._scheduler.check_open()

    def stats(self) -> Stats:
        return self._scheduler.stats()

    def close(self) -> None:
        self._scheduler.close()


def _may_heal(options: Options, constraints: Constraints) -> bool:
    """Whether a prefill's last space can be left to the model.

    The rules on tokens would see that space, and it may be a token by itself.
    """
    if options.max_tokens == 1:
        return False
    with_space = constraints.vocabulary.starting_with(b" ")
    return 2 * int(constraints.tokens.mask[with_space].sum()) > len(with_space)
