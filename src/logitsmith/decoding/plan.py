"""A request, checked and compiled. All that can be refused is refused here, before any step."""

from collections.abc import Iterable

import numpy as np

from logitsmith.arrays import Mask
from logitsmith.decoding.json_tokens import SyntaxTokens
from logitsmith.decoding.options import Options
from logitsmith.errors import Notice, RequestError
from logitsmith.grammar.grammar import compile_grammar
from logitsmith.matching.pattern_index import refuse_crowds
from logitsmith.matching.stops import Stops
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.reports.warnings import warnings_for
from logitsmith.sampling.chain import Chain


class Plan:
    """What all the choices of a request share.

    Attributes:
        suppressed: The tokens that are never drawn, whatever the rules say.
        syntax: Under a JSON schema and rules on characters, the tokens that those must spare.
        notices: The warnings that are known before the first step.
    """

    def __init__(
        self,
        options: Options,
        constraints: Constraints,
        generatable: Mask,
        notices: Iterable[Notice] = (),
        *,
        trace: bool = False,
    ) -> None:
        """`generatable` is the tokens that the engine may write. `trace` is for the playground."""
        refuse_crowds(constraints.matcher.patterns)
        self.options = options
        self.constraints = constraints
        self.vocabulary = vocabulary = constraints.vocabulary
        self.trace = trace
        possible = generatable.copy()
        possible[vocabulary.ends] &= not options.ignore_eos
        self.suppressed = np.flatnonzero(~possible)
        self.stops = Stops(options.stop)
        self.chain = Chain(options, options.samplers or None)
        self.grammar = compile_grammar(options.response_format, options.grammar, vocabulary)
        self.schema = self.grammar.schema if self.grammar else None
        self.syntax = None
        if self.schema and constraints.matcher.characters:
            self.syntax = SyntaxTokens(constraints, self.schema.keys)
        self.notices = [*notices, *self.chain.notices, *warnings_for(constraints, generatable)]
        self.notices += self.schema.notices if self.schema else []
        if constraints.has_bans:
            self._check_first_step(possible)

    def _check_first_step(self, possible: Mask) -> None:
        self.constraints.check_first_token(possible, is_last=self.options.max_tokens == 1)
        possible &= (self.syntax.rules if self.syntax else self.constraints.tokens).mask
        if self.grammar and not (self.grammar.allowed([]) & possible).any():
            param = self.grammar.param
            raise RequestError(
                f"The rules ban every token that {param} can begin with. Allow one.",
                param=param,
                code="no_token_left",
            )
