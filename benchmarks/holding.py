"""What it costs to hold back a long text that could still become a match."""

import base64
import random
import time
import tracemalloc

import numpy as np

from benchmarks.peers import Setup
from benchmarks.rounds import in_turns, row, spread
from logitsmith import Model, Rules

from support import SMOL
from support.scripted import scripted_model
from support.sources import real_vocabulary

SHORT, LONG = 1_600, 16_000  # characters that are held
BLOCK = r"(?s)BEGIN.*?END"


def key(length: int) -> str:
    return base64.encodebytes(random.Random(0).randbytes(length)).decode()[:length]


def prose(length: int) -> str:
    words = [t.text for t in real_vocabulary(SMOL) if t.text[1:].islower() and t.text[0] == " "]
    return "".join(random.Random(0).choices(words[:3000], k=length))[:length]


def saying(text: str) -> Model:
    """A model that says a text in SmolLM2's tokens, with rows of its size, and takes no time."""
    vocabulary = real_vocabulary(SMOL)
    route = [*vocabulary.encode(text), min(vocabulary.end_ids)]

    def script(tokens: list[int]) -> np.ndarray:
        logits = np.zeros(len(vocabulary), np.float32)
        logits[route[min(len(tokens), len(route)) - 1]] = 30
        return logits

    return scripted_model(vocabulary, script, slots=1, context=len(route) + 8)


def reply_to(model: Model, rules: Rules) -> None:
    reply = model.complete([100], rules=rules, temperature=0, max_tokens=-1)
    assert (reply.text, reply.finish_reason) == ("It is ", "content_filter"), reply


def cpu_seconds(model: Model, rules: Rules) -> float:
    began = time.process_time()
    reply_to(model, rules)
    return time.process_time() - began


def peak_megabytes(model: Model, rules: Rules) -> float:
    tracemalloc.start()
    reply_to(model, rules)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def long_holds(setup: Setup) -> None:
    halt = Rules().halt(regex=[BLOCK])
    absent = [f"{phrase} zz" for phrase in setup.phrases]
    cases = {
        "A key": (key, halt),
        "A key on one line": (
            lambda n: key(2 * n).replace("\n", "")[:n],
            halt.ban(regex=[r"\S+@x"]),
        ),
        f"Prose, beside {len(absent):,} banned phrases": (prose, halt.ban(words=absent)),
    }
    print()
    row("Held", f"{SHORT:,} characters", f"{LONG:,}", "CPU ratio", "Memory added")
    for name, (make, rules) in cases.items():
        with (
            saying(f"It is BEGIN{make(SHORT)}END") as short,
            saying(f"It is BEGIN{make(LONG)}END") as long,
        ):
            shorts, longs = in_turns(
                setup.rounds,
                lambda model=short, rules=rules: cpu_seconds(model, rules),
                lambda model=long, rules=rules: cpu_seconds(model, rules),
            )
            memory = peak_megabytes(long, rules)
        ratios = [b / a for a, b in zip(shorts, longs, strict=True)]
        row(name, f"{spread(shorts)} s", f"{spread(longs)} s", spread(ratios), f"{memory:.0f} MB")
