"""What policies, shadow rules, reloading and the audit log cost."""

import asyncio
import hashlib
import json
import os
import signal
import statistics
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.peers import Setup
from benchmarks.proxy import RATE, STREAMS, durations, steady_upstream
from benchmarks.rounds import compared, in_turns, row

from support import user
from support.servers import CHAT, COMMAND, serving, until
from support.upstream import faking

RELOADS = 100
POLICIES = 1000


def in_shadow(setup: Setup, folder: str) -> None:
    """One of the phrases is in every reply, at each of its tokens."""
    rules = _saved(folder, "shadow.json", [{"action": "ban", "words": [*setup.phrases, "table"]}])
    recording = ("--shadow", rules, "--audit", f"{folder}/audit.jsonl")
    spent: dict[Any, list[float]] = {}

    def median_seconds(proxy: Any) -> float:
        process = psutil.Process(proxy.process.pid)
        before = sum(process.cpu_times()[:2])
        median = statistics.median(asyncio.run(durations(proxy.url)))
        time.sleep(1)  # for the last records
        spent.setdefault(proxy, []).append(sum(process.cpu_times()[:2]) - before)
        return median

    with (
        steady_upstream() as url,
        serving("--upstream", url, *recording) as watched,
        serving("--upstream", url) as plain,
    ):
        rivals = (partial(median_seconds, proxy) for proxy in (watched, plain))
        results = in_turns(setup.rounds, *rivals)
    work = f"{STREAMS} streams at {RATE} tok/s with shadow phrases and an audit log"
    compared(work, "s", *results, time=True)
    compared("The proxy's CPU for them", "s", spent[watched][1:], spent[plain][1:], time=True)


def reloads(setup: Setup, folder: str) -> None:
    """Two files change together, and a reply shows which version of each it was under."""

    def write_version(number: int) -> None:
        banned = {"action": "ban", "words": [*setup.phrases, f"word{number}"]}
        for word in ("cat", "hen"):
            replaced = {"action": "replace", "words": [word], "value": f"[{number}]"}
            _saved(folder, f"{word}.json", [replaced, banned])

    def keep_asking() -> None:
        while not is_over.is_set():
            response = proxy.post(CHAT, json={"model": "first", "messages": user("?")})
            if not response.is_success:
                outcomes["failed"] += 1
                continue
            first, second = response.json()["choices"][0]["message"]["content"].split()
            outcomes["whole" if first == second and first.startswith("[") else "mixed"] += 1

    def reloads_so_far() -> float:
        return sum(proxy.metric(f"logitsmith_reloads{name}_total") for name in ("", "_failed"))

    write_version(0)
    files = ("--rules", f"{folder}/cat.json", "--rules", f"{folder}/hen.json")
    outcomes: Counter[str] = Counter()
    is_over = threading.Event()
    memory = []
    with (
        faking("cat| hen", continues=None, pace=0.02) as fake,
        serving("--upstream", fake.url, *files) as proxy,
        ThreadPoolExecutor(8) as threads,
    ):
        clients = [threads.submit(keep_asking) for _ in range(8)]
        for number in range(1, RELOADS + 1):
            write_version(number)
            if number % 5 == 0:
                Path(folder, "hen.json").write_text('[{"action": "rep' if number % 10 else "")
            before = reloads_so_far()
            proxy.process.send_signal(signal.SIGHUP)
            until(lambda before=before: time.sleep(0.1) or reloads_so_far() > before)
            if number % 10 == 0:
                memory.append(psutil.Process(proxy.process.pid).memory_info().rss >> 20)
        is_over.set()
        for client in clients:
            client.result()
        refused = proxy.metric("logitsmith_reloads_failed_total")
    row(f"{RELOADS} reloads, {refused:.0f} of them refused", f"replies: {dict(outcomes)}", "", "")
    row("Resident memory after each tenth", f"{memory} MiB", "", "")


def many_policies(setup: Setup, folder: str) -> None:
    """Each policy has the big list, and a word of its own."""
    setup.big_list.save(Path(folder, "shared.json"))
    for count in (1, POLICIES):
        tables = ["version = 1"]
        for number in range(count):
            _saved(folder, f"own{number}.json", [{"action": "ban", "words": [f"word{number}"]}])
            digest = hashlib.sha256(str(number).encode()).hexdigest()
            tables.append(f'[policies.p{number}]\nkeys = ["sha256:{digest}"]')
            tables.append(f'rules = ["shared.json", "own{number}.json"]')
        (path := Path(folder, "policies.toml")).write_text("\n".join(tables))
        began = time.perf_counter()
        with faking() as fake, serving("--upstream", fake.url, "--policies", path) as proxy:
            seconds = time.perf_counter() - began
            memory = psutil.Process(proxy.process.pid).memory_info().rss >> 20
            readings = proxy.log().count("Read shared.json")
        row(
            f"Policies: {count:,}",
            f"{seconds:.1f} s, {memory} MiB",
            f"read {readings}",
            "",
        )


def long_audit_log(setup: Setup, folder: str) -> None:
    path = Path(folder, "long.jsonl")
    for count in (10_000, 1_000_000):
        with path.open("w") as file:
            for number in range(count):
                match = {"rule": f"rule{number % 50}", "action": "ban", "part": "answer"}
                match |= {"shadow": True, "context": f"the text of reply {number}"}
                line = {"id": number, "policy": "p", "finish_reason": "stop", "matches": [match]}
                print(json.dumps(line), file=file)
        process = subprocess.Popen([COMMAND, "audit", path], stdout=subprocess.DEVNULL)
        peak = 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, psutil.Process(process.pid).memory_info().rss >> 20)
            time.sleep(0.01)
        process.returncode = ended[1]
        row(
            f"`logitsmith audit` on {count:,} lines",
            f"{ended[2].ru_utime:.1f} s, {peak} MiB",
            "",
            "",
        )


def _saved(folder: str, name: str, rules: list[dict[str, Any]]) -> Path:
    path = Path(folder, name)
    path.write_text(json.dumps(rules), encoding="utf-8")
    return path
