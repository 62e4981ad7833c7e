"""What the proxy costs: kept tokens a second through it, against the upstream alone."""

import asyncio
import itertools
import json
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
import psutil
from aiohttp import web

from benchmarks.peers import Setup, encoded, send_all
from benchmarks.rounds import compared, in_turns, row, spread
from benchmarks.serving import STORIES

from support import user
from support.servers import CHAT, foreign_server, ollama, serving
from support.sources import official_gguf
from support.upstream import Fake

TOKENS = 128
COMMON = [["the", "of"], ["the", "of", "with"]]  # banned: about 8 and 10 rewinds in 100 tokens
STREAMS, RATE, SECONDS = 200, 30, 10
_numbers = itertools.count()


def llama_server(setup: Setup) -> None:
    options = ["--model", setup.proxy_model or official_gguf(), "--threads", setup.threads]
    with foreign_server(setup.llama_server, *options, "--ctx-size", 4096) as upstream:
        for phrases in [setup.phrases, *COMMON]:
            _through(setup, "llama-server", upstream, phrases)


def in_ollama(setup: Setup) -> None:
    with ollama(setup.proxy_model or official_gguf(), setup.threads, setup.ollama) as upstream:
        _through(setup, "Ollama", upstream, setup.phrases)


def _through(setup: Setup, name: str, upstream: Any, phrases: list[str]) -> None:
    counts = {"completion_tokens": 0, "rewinds": 0, "upstream_tokens": 0}

    def speed(server: Any) -> float:
        seed = next(_numbers)  # each prompt is new, so that neither side finds it in a cache
        story = STORIES[seed // 2 % len(STORIES)]
        question = user(f"{seed}. Write a long story about {story}.")
        fields = {"temperature": 0.8, "top_p": 0.95, "max_tokens": TOKENS, "seed": seed}
        fields |= {"stream": True, "stream_options": {"include_usage": True}}
        began = time.perf_counter()
        (answer,) = send_all(server, CHAT, [[encoded(model="test", messages=question, **fields)]])
        elapsed, found = time.perf_counter() - began, {}
        for line in answer.splitlines():
            event = json.loads(line[6:]) if line.startswith(b"data: {") else {}
            found |= (event.get("usage") or {}) | event.get("logitsmith", {})
        for key in counts if server is not upstream else ():
            counts[key] += found[key]
        return found["completion_tokens"] / elapsed

    with _proxy(upstream.url, "test", phrases) as proxy:
        ours, theirs = in_turns(setup.rounds, partial(speed, proxy), partial(speed, upstream))
    rewinds, spent = (100 * counts[k] / counts["completion_tokens"] for k in [*counts][1:])
    work = f"{name}, {len(phrases):,} bans: {rewinds:.1f} rewinds and {spent:.0f} tokens for 100"
    compared(work, "tok/s", ours, theirs)


@contextmanager
def _proxy(url: str, model: str, phrases: list[str]) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        rules = Path(folder) / "rules.json"
        rules.write_text(json.dumps([{"action": "ban", "words": phrases}]), encoding="utf-8")
        with serving("--upstream", url, "--model", model, "--rules", rules) as proxy:
            yield proxy


def many_streams(setup: Setup) -> None:
    """Each round opens all the streams within a second, and gives the slowest one's share."""
    with steady_upstream() as url, _proxy(url, "first", setup.phrases) as proxy:
        process, slowest, memory, busy = psutil.Process(proxy.process.pid), [], [], []
        for _ in range(setup.rounds):
            direct = statistics.median(asyncio.run(durations(url)))
            process.cpu_percent()
            slowest.append(direct / max(asyncio.run(durations(proxy.url))))
            busy.append(process.cpu_percent())
            memory.append(process.memory_info().rss >> 20)
    work = f"The slowest of {STREAMS} streams at {RATE} tok/s"
    row(work, f"{spread(busy)}% of a core", "", f"{spread(slowest)}, at worst {min(slowest):.2f}")
    row("Resident memory after each round", f"{memory} MiB", "", "")


@contextmanager
def steady_upstream() -> Iterator[str]:
    """Yields the address of a fake that streams at a fixed rate, in a process of its own."""
    ports = multiprocessing.SimpleQueue()
    fake = multiprocessing.Process(target=_steady_upstream, args=[ports])
    fake.start()
    try:
        yield f"http://127.0.0.1:{ports.get()}"
    finally:
        fake.terminate()


async def durations(url: str) -> list[float]:
    """Returns the seconds that each of many streams takes, all begun within a second."""

    async def duration(session: aiohttp.ClientSession, number: int) -> float:
        await asyncio.sleep(number / STREAMS)
        body = {"model": "first", "messages": user("steady"), "stream": True}
        began = time.perf_counter()
        async with session.post(url + CHAT, json=body) as response:
            answer = await response.read()
        if answer.count(b" table") != RATE * SECONDS:
            raise RuntimeError(f"A reply ended early: {answer[-300:]!r}")
        return time.perf_counter() - began

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        return await asyncio.gather(*(duration(session, number) for number in range(STREAMS)))


def _steady_upstream(ports: Any) -> None:
    """Sends one ready chunk again and again, so that it takes little of the machine itself."""
    fake = Fake(kind="vllm")
    rivals = [f" word{n}" for n in range(19)]
    top = [{"token": t, "logprob": -3.0, "bytes": [*t.encode()]} for t in [" table", *rivals]]

    async def steady(request: web.BaseRequest) -> web.StreamResponse:
        wanted = (await request.json()).get("top_logprobs")
        logprobs = wanted and {"content": [top[0] | {"top_logprobs": top[:wanted]}]}
        choice = {"index": 0, "delta": {"content": " table"}, "logprobs": logprobs}
        chunk = b"data: %s\n\n" % encoded(choices=[choice])
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        began = time.monotonic()
        for number in range(1, RATE * SECONDS + 1):
            await asyncio.sleep(began + number / RATE - time.monotonic())
            await response.write(chunk)
        await response.write_eof(b"data: %s\n\n" % encoded(choices=[{"finish_reason": "stop"}]))
        return response

    async def run() -> None:
        runner = web.ServerRunner(web.Server(fake.answer, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        ports.put(runner.addresses[0][1])
        await asyncio.Future()

    fake.fault = steady
    asyncio.run(run())
