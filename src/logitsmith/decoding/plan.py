"""A request, checked and compiled. All that can be refused is refused here, before any step."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from logitsmith.arrays import Ids, Mask
from logitsmith.decoding.options import Options
from logitsmith.errors import Notice, RequestError
from logitsmith.grammar.grammar import Grammar, compile_grammar
from logitsmith.matching.stops import Stops
from logitsmith.rules.compiled.constraints import Controls
from logitsmith.rules.reports.warnings import warnings_for
from logitsmith.sampling.chain import Chain


@dataclass(frozen=True, slots=True)
class Prompt:
    ids: list[int]
    text: str | None = None  # as it was given, for echo


class Plan:
    """What all the choices of a request share."""

    def __init__(
        self,
        options: Options,
        controls: Controls,
        speakable: Mask,
        notices: Iterable[Notice] = (),
        *,
        trace: bool = False,
    ) -> None:
        """`speakable` is the tokens that the engine may ever write."""
        self.options = options
        self.controls = controls
        self.vocabulary = vocabulary = controls.vocabulary
        self.trace = trace
        self.ends: Ids = np.array(sorted(vocabulary.end_ids), np.intp)
        self.never = np.flatnonzero(~speakable)
        if options.ignore_eos:
            self.never = np.concatenate([self.never, self.ends])
        self.stops = Stops(options.stop)
        self.chain = Chain(options, options.samplers or None)
        self.grammar: Grammar | None = compile_grammar(
            options.response_format, options.grammar, vocabulary
        )
        self.notices = [*notices, *self.chain.notices, *warnings_for(controls, speakable)]
        if controls.has_bans:
            self._check_first_step()

    def _check_first_step(self) -> None:
        possible = np.ones(len(self.vocabulary), np.bool_)
        possible[self.never] = False
        self.controls.check_sayable(possible, one_token=self.options.max_tokens == 1)
        if self.grammar and not (self.grammar.allowed([]) & possible & self.controls.sayable).any():
            param = "response_format" if self.grammar.is_json else "grammar"
            raise RequestError(
                f"The rules ban every token that {param} can begin with. Allow one.",
                param=param,
                code="no_token_left",
            )
