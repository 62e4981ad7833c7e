"""What a sampler step may know besides the logits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.errors import GenerationError, quote
from logitsmith.vocab.table import TokenTable

Processor = Callable[[Logits, Sequence[int]], None]


@dataclass(slots=True)
class History:
    """The tokens and the random state at the position that is being drawn."""

    tokens: Ids  # the prompt, then the reply so far
    prompt_length: int
    vocabulary: TokenTable
    random: np.random.Generator
    mu: float  # the state of mirostat or of adaptive_p, which never run together
    coin: float | None = None  # XTC's draw, once made. Given again, it repeats that decision.

    @property
    def generated(self) -> Ids:
        return self.tokens[self.prompt_length :]

    def last(self, count: int) -> Ids:
        """Returns the last `count` tokens of prompt and reply, or all for -1."""
        if count < 0:
            return self.tokens
        return self.tokens[max(0, len(self.tokens) - count) :]


def run_processor(processor: Processor, logits: Logits, generated: Ids) -> None:
    """Lets a user's processor edit the logits in place, and checks what it did."""
    name = getattr(processor, "__name__", type(processor).__name__)
    try:
        result: object = processor(logits, tuple(generated.tolist()))  # type: ignore[func-returns-value]
    except (Exception, SystemExit) as error:
        raise GenerationError(f"The processor {quote(name)} raised {error!r}.") from error
    if result is not None and result is not logits:
        raise GenerationError(
            f"The processor {quote(name)} returned a value. Edit `logits` in place and return None."
        )
    peak = logits.max()
    if math.isnan(peak):
        raise GenerationError(f"The processor {quote(name)} wrote NaN. To ban, write -inf.")
    if peak > 1e30:
        np.minimum(logits, 1e30, out=logits)  # +inf forces a token, but would make the sums NaN
