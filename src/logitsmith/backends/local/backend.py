"""A loaded model, as both `Model` and the server use it."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from logitsmith import hub
from logitsmith.arrays import Mask
from logitsmith.backends.local.choose import Ballot
from logitsmith.backends.local.context import Context
from logitsmith.backends.local.generation import generation_job
from logitsmith.backends.local.job import Job
from logitsmith.backends.local.prompts import Prompter
from logitsmith.backends.local.scheduler import Scheduler
from logitsmith.chat.template import ChatTemplate
from logitsmith.decoding.options import Options, parse_options
from logitsmith.decoding.plan import Plan, Prompt
from logitsmith.engines.engine import Engine, Resources
from logitsmith.engines.loading import start_engine
from logitsmith.errors import ModelError, Notice, blame, quote
from logitsmith.rules.compiled.constraints import compile_rules
from logitsmith.rules.rule import Rule
from logitsmith.vocab.gguf_header import is_gguf
from logitsmith.vocab.loading import from_path
from logitsmith.vocab.table import TokenTable

_LOG = logging.getLogger("logitsmith")


class Runtime:
    """Its methods prepare jobs on the caller's thread, so that compiling stalls no reply."""

    def __init__(self, name: str, vocabulary: TokenTable, engine: Engine, cache_ram: int) -> None:
        template = ChatTemplate(vocabulary)
        self.name = name
        self.vocabulary = replace(vocabulary, end_ids=vocabulary.end_ids | template.end_of_turn())
        self.speakable = _speakable(self.vocabulary, template.markers(), engine.width)
        self.prompter = Prompter(self.vocabulary, engine.context, engine.width)
        self.context = Context(engine.context, engine.trained_context)
        for notice in self.context.warnings(engine.context):
            _LOG.warning("The context is %s tokens. %s", f"{engine.context:,}", notice.message)
        # So that the first request does not wait for the tables, the tokenizer or the validator.
        compile_rules((), self.vocabulary)
        self.vocabulary.encoder.start_ids()
        Options.model_rebuild()
        self.scheduler = Scheduler(engine, cache_ram << 20)

    @staticmethod
    def load(source: hub.Source, resources: Resources) -> "Runtime":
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
        return Runtime(name, from_path(path), start_engine(path, resources), resources.cache_ram)

    def check(self, rules: tuple[Rule, ...]) -> None:
        """Compiles rules ahead of their use, and raises what every request under them would."""
        compile_rules(rules, self.vocabulary).check_sayable(self.speakable)

    def generation(
        self,
        prompts: list[Prompt],
        options: Options,
        rules: tuple[Rule, ...],
        notices: Iterable[Notice] = (),
        *,
        stream: bool = False,
        trace: bool = False,
    ) -> Job:
        if options.max_tokens != 0:
            with blame("min_tokens" if options.min_tokens else "max_tokens"):
                longest = max(len(prompt.ids) for prompt in prompts)
                self.prompter.check_room(longest + max(options.min_tokens, 1))
        controls = compile_rules(rules, self.vocabulary)
        plan = Plan(options, controls, self.speakable, notices, trace=trace)
        return generation_job(plan, prompts, self.context, stream=stream)

    def ballot(
        self,
        prompt: Prompt,
        options: object,
        rules: tuple[Rule, ...] = (),
        *,
        chat: bool,
        repeatable: object = False,
    ) -> Ballot:
        is_repeatable = parse_options({"repeatable": repeatable}).repeatable
        spaced = not chat or self.prompter.template.answers_after_space()
        controls = compile_rules(rules, self.vocabulary)
        ballot = Ballot(prompt, options, controls, chat=chat, spaced=spaced)
        with blame("options"):
            self.prompter.check_room(len(prompt.ids) + ballot.longest)
        ballot.notices += self.context.warnings(len(prompt.ids) + ballot.longest)
        ballot.job.repeatable = is_repeatable
        return ballot


def _speakable(vocabulary: TokenTable, markers: set[int], width: int) -> Mask:
    mask = vocabulary.ordinary_or_end.copy()
    mask[list(markers)] = True
    mask[list(vocabulary.suppressed_ids)] = False
    mask[width:] = False
    return mask
