"""Speed over HTTP."""

import itertools
import random
import time
from functools import partial
from typing import Any

import psutil

from benchmarks.peers import Setup, encoded, send_all
from benchmarks.rounds import alone, compared, in_turns, row

from support.servers import COMPLETE

SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "repeat_penalty": 1}
STORIES = ("a lighthouse", "two sisters", "a lost map", "a night train", "an old robot", "a baker")
_numbers = itertools.count()


def writing(
    server: Any, streams: int, tokens: int, extra: bytes = b"{}", **fields: object
) -> float:
    """Tokens per second. `extra` is encoded beforehand, since a big one takes the client long."""
    # llama-cpp-python has min_tokens instead of ignore_eos.
    fields |= {"max_tokens": tokens, "ignore_eos": True, "min_tokens": tokens, **SAMPLING}
    clients = []
    for seed in itertools.islice(_numbers, streams):
        prompt = f"{seed % 97}. A story about {STORIES[seed % len(STORIES)]}:\n\nIt was"
        body = encoded(prompt=prompt, seed=seed, **fields)
        clients.append([body if extra == b"{}" else body[:-1] + b"," + extra[1:]])
    began = time.perf_counter()
    answers = send_all(server, COMPLETE, clients)
    elapsed = time.perf_counter() - began
    for answer in answers:
        if b'"length"' not in answer:
            raise RuntimeError(f"A reply ended early: {answer[-300:]!r}")
    return streams * tokens / elapsed


def classifying(server: Any, clients: int, prefix: str) -> float:
    """Requests per second."""
    digits = {str(token): 100 for token in range(32, 36)}

    def request(number: int) -> bytes:
        review = f"Review {number}: {STORIES[number % len(STORIES)]} was fine.\nCategory: "
        return encoded(prompt=prefix + review, max_tokens=1, temperature=0, logit_bias=digits)

    bodies = [[request(next(_numbers)) for _ in range(32 // clients)] for _ in range(clients)]
    began = time.perf_counter()
    return len(send_all(server, COMPLETE, bodies)) / (time.perf_counter() - began)


def against_llama_server(setup: Setup, model: str | None = None, tokens: int = 64) -> None:
    bans = encoded(bad_words=setup.phrases)
    with setup.ours(model=model) as ours, setup.native(model=model) as theirs:
        for streams, stream in itertools.product((1, 8), (False, True)):
            write = partial(writing, streams=streams, tokens=tokens, stream=stream)
            rivals = partial(write, ours), partial(write, ours, extra=bans), partial(write, theirs)
            free, banned, baseline = in_turns(setup.rounds, *rivals)
            work = f"{streams} stream{'s' * (streams > 1)}, {'streamed' if stream else 'whole'}"
            compared(work, "tok/s", free, baseline)
            compared(f"{work}, {len(setup.phrases):,} bans against none", "tok/s", banned, baseline)
        sizes = (psutil.Process(s.process.pid).memory_info().rss >> 20 for s in (ours, theirs))
        row("Resident memory after that", *(f"{size} MiB" for size in sizes), "")


def on_the_big_model(setup: Setup) -> None:
    against_llama_server(setup, setup.big_model, tokens=32)


def classification(setup: Setup) -> None:
    with setup.ours() as ours, setup.native() as theirs:
        rules = " ".join(f"Answer {n % 4} for {STORIES[n % 6]}." for n in range(99))
        prefix = ours.ok("/detokenize", tokens=ours.ok("/tokenize", content=rules)["tokens"][:500])
        for clients in (1, 8):
            rivals = (partial(classifying, s, clients, prefix["content"]) for s in (ours, theirs))
            work = f"One token after a shared 500-token prefix, {clients} at once"
            compared(work, "req/s", *in_turns(setup.rounds, *rivals))


def against_bindings(setup: Setup) -> None:
    with setup.ours() as ours, setup.bindings() as theirs:
        rivals = (partial(writing, server, 8, 64) for server in (ours, theirs))
        compared("8 streams, against llama-cpp-python", "tok/s", *in_turns(setup.rounds, *rivals))


def under_rules(setup: Setup) -> None:
    def dense() -> float:  # new values each time, so that no cache helps
        bias = {token: round(random.uniform(-0.5, 0.5), 3) for token in range(49152)}
        return writing(server, 1, 64, encoded(logit_bias=bias))

    bans = encoded(rules=[{"action": "ban", "words": setup.phrases, "classes": ["emoji"]}])
    with setup.ours() as server:
        free = partial(writing, server, 1, 64)
        biased, banned, plain = in_turns(setup.rounds, dense, partial(free, bans), free)
        compared("A bias on all 49,152 tokens, against none", "tok/s", biased, plain)
        compared(
            f"{len(setup.phrases):,} banned phrases and a class, against none",
            "tok/s",
            banned,
            plain,
        )


def under_a_big_list(setup: Setup, path: str) -> None:
    setup.big_list.save(path)
    with setup.ours("--rule-set", f"big={path}") as server:
        free = partial(writing, server, 1, 64)
        compared(
            "The big list, against none",
            "tok/s",
            *in_turns(setup.rounds, partial(free, rule_sets=["big"]), free),
        )
        rates = []
        for seed, story in enumerate(STORIES):
            body = {"prompt": f"A story about {story}:\n\nIt was", "seed": seed, **SAMPLING}
            reply = server.ok(COMPLETE, max_tokens=100, ignore_eos=True, rule_sets=["big"], **body)
            rates.append(reply["logitsmith"]["rewinds"])
        alone("The big list: rewinds", "per 100 tokens", rates)
