"""The host's time for a token, which is what bounds a server on a GPU. It needs none, but Linux."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from benchmarks.peers import Setup, encoded
from benchmarks.rounds import alone, in_turns, row, spread
from benchmarks.serving import writing

from support.servers import foreign_server, serving
from support.sources import vocabulary_file
from support.tiny import tiny_gguf

STREAMS = 32
TOKENS = 128
CONTEXT = 512
PLACE = {
    "name": {"type": "string"},
    "size": {"enum": ["town", "city"]},
    "port": {"type": "boolean"},
}
PLACE = {"type": "object", "properties": PLACE, "required": [*PLACE], "additionalProperties": False}
PLACES = {"type": "array", "items": PLACE, "minItems": 40}


def per_token(setup: Setup, folder: str) -> None:
    """Our engine and HTTP share the GIL, so all our threads stand against llama-server's one."""
    model = tiny_gguf(Path(folder, "host.gguf"), "dense", vocabulary=vocabulary_file("llama-bpe"))
    common = ["--model", model, "--threads", 1, "--parallel", STREAMS]
    bans = encoded(bad_words=setup.phrases)
    with ExitStack() as stack:
        with _on_a_fake_gpu(folder):
            ours = stack.enter_context(serving(*common, "--context", CONTEXT))
            native = foreign_server(setup.llama_server, *common, "--ctx-size", STREAMS * CONTEXT)
            theirs = stack.enter_context(native)
        proxy = stack.enter_context(serving("--upstream", theirs.url))
        measure = partial(_microseconds, folder)
        works = {
            "top-k 40": partial(measure, ours),
            f"{len(setup.phrases):,} bans": partial(measure, ours, extra=bans),
            "a schema": partial(measure, ours, json_schema=PLACES),
            "the proxy, with the bans": partial(measure, proxy, extra=bans),
        }
        engine_thread = partial(measure, theirs, only_main=True)
        baseline, *results = in_turns(setup.rounds, engine_thread, *works.values())
    alone("llama-server's engine thread, top-k 40", "µs a token", baseline)
    for work, values in zip(works, results, strict=True):
        shares = [own / other for own, other in zip(values, baseline, strict=True)]
        row(f"Our CPU, {work}", f"{spread(values)} µs a token", "", f"{spread(shares)} of that")


@contextmanager
def _on_a_fake_gpu(folder: str) -> Iterator[None]:
    """Preloads `fake_gpu.c` into the processes that a block starts."""
    library = f"{folder}/fake_gpu.so"
    source = Path(__file__).with_name("fake_gpu.c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
    with patch.dict(os.environ, LD_PRELOAD=library, FAKE_GPU_THREAD=f"{folder}/thread"):
        yield


def _microseconds(folder: str, server: Any, *, only_main: bool = False, **fields: Any) -> float:
    """Returns a server's CPU time for each token of some streams, without the fake GPU's."""
    pid = server.process.pid
    before = _nanoseconds_by_thread(pid)
    writing(server, STREAMS, TOKENS, stream=True, **fields)
    after = _nanoseconds_by_thread(pid)
    gpu = Path(folder, f"thread.{pid}")
    if gpu.exists():
        del after[int(gpu.read_text())]
    threads = [pid] if only_main else after
    return sum(after[n] - before.get(n, 0) for n in threads) / 1000 / (STREAMS * TOKENS)


def _nanoseconds_by_thread(pid: int) -> dict[int, int]:
    return {
        thread.id: int(Path(f"/proc/{pid}/task/{thread.id}/schedstat").read_text().split()[0])
        for thread in psutil.Process(pid).threads()
    }
