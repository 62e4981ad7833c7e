"""Where the time of one stream of prose goes, in this process."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from benchmarks.peers import CONTEXT, SLOTS, Setup
from benchmarks.rounds import alone, row
from benchmarks.serving import SAMPLING, STORIES
from logitsmith import Model
from logitsmith.backends.local.scheduler import Scheduler
from logitsmith.checking.checker import Checker
from logitsmith.decoding.logits.narrowing import Narrowing
from logitsmith.decoding.logits.reply import LocalReply
from logitsmith.decoding.speculation.drafter import Drafter
from logitsmith.engines.llama_cpp import LlamaEngine
from logitsmith.sampling import shortlist
from logitsmith.sampling.chain import Chain

TOKENS = 64
PARTS = {
    "llama.cpp's decode": (LlamaEngine, "decode"),
    "the pass over the logits": (shortlist, "likeliest"),
    "the rules on logits": (Narrowing, "candidates"),
    "the samplers": (Chain, "sample_among"),
    "the checker": (Checker, "consume"),
    "the rest of the decoder": (LocalReply, "advance"),
    "drafting": (Drafter, "draft"),
    "the scheduler": (Scheduler, "_step"),
}


class Stopwatch:
    """Sums the time in some functions, each without that of the others which it calls."""

    def __init__(self) -> None:
        self.seconds = Counter[str]()
        self._inner = 0.0

    def timed(self, name: str, function: Callable[..., object]) -> Callable[..., object]:
        def wrapper(*args: object, **kwargs: object) -> object:
            outer, self._inner, began = self._inner, 0.0, time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                elapsed = time.perf_counter() - began
                self.seconds[name] += elapsed - self._inner
                self._inner = outer + elapsed

        return wrapper


def prose(setup: Setup) -> None:
    for source in filter(None, (setup.gguf(), setup.big_model)):
        with Model.load(source, threads=setup.threads, parallel=SLOTS, context=CONTEXT) as model:
            rounds = [_reply(model, seed) for seed in range(setup.rounds)]
            stats = model._backend.stats()
        file = Path(source).name
        for name in PARTS:
            alone(f"{file}: {name}", "µs a token", [1e6 * r[name] / TOKENS for r in rounds])
        drafts = f"{stats.drafted} drafted and {stats.accepted} accepted"
        row(f"{file}: {TOKENS * setup.rounds} tokens", drafts, "", "")


def _reply(model: Model, seed: int) -> Counter[str]:
    prompt, watch = f"A story about {STORIES[seed % len(STORIES)]}:\n\nIt was", Stopwatch()
    model.complete(prompt, max_tokens=1)  # so that reading the prompt is not counted
    with ExitStack() as stack:
        for name, (owner, method) in PARTS.items():
            stack.enter_context(patch.object(owner, method, watch.timed(name, vars(owner)[method])))
        model.complete(prompt, seed=seed, max_tokens=TOKENS, ignore_eos=True, **SAMPLING)
    return watch.seconds
