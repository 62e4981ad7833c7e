"""Failures, disconnects and shutdowns, each of which must stay with its own request."""

import contextvars
import itertools
import json
import signal
import socket
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import llguidance
import numpy as np
import pytest
from starlette.requests import ClientDisconnect

from logitsmith import Rules
from logitsmith.backends.local import backend
from logitsmith.pacing import PACER, paced
from logitsmith.rules.rules import rules_of

from support import SMOL
from support.scripted import Gated, scripted_model, toy_vocabulary
from support.servers import COMMAND, COMPLETE, serving, serving_model, until

pytestmark = pytest.mark.slow

ENDLESS = np.where(np.arange(258) == 97, 0, -np.inf)


@contextmanager
def endless(script=lambda _: ENDLESS, **settings):
    with (
        scripted_model(toy_vocabulary(), script, **settings) as model,
        serving_model(model) as server,
    ):
        yield model, server


def announce(server, length):
    """A client that has sent its request's head."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.connect(("127.0.0.1", server.base_url.port))
    head = f"POST {COMPLETE} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode())
    return connection


def send(server, **body):
    """A client that sends its request and reads nothing."""
    data = json.dumps({"prompt": ">", **body}).encode()
    connection = announce(server, len(data))
    connection.sendall(data)
    return connection


def left(server):
    return server.metric(f'logitsmith_requests_total{{route="{COMPLETE}",status="499"}}')


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_its_work_running_or_queued(stream):
    gate = Gated(lambda _: ENDLESS, after=2)
    with endless(gate, slots=1) as (model, server):
        with send(server, stream=stream, max_tokens=999):
            until(gate.is_waiting)
            with send(server, stream=stream, max_tokens=999):
                until(lambda: server.metric("logitsmith_requests_queued") == 1)
        until(lambda: left(server) == 2)
        gate.open()
        assert server.text(max_tokens=1) == "a"
        assert len(model.engine.batches) == 3 + 1


def test_a_slow_reader_holds_up_nobody():
    with (
        endless(slots=1) as (model, server),
        send(server, stream=True, n=8, max_tokens=2000, logprobs=5),
    ):
        until(lambda: model.engine.batches)
        assert server.text(max_tokens=2) == "aa"
        assert model.engine.tokens_read > 15000


def test_compiling_stalls_neither_other_replies_nor_health(monkeypatch):
    compile_rules, compiling, done = backend.Constraints, threading.Event(), threading.Event()

    def slowly(rules, vocabulary):
        if rules:
            compiling.set()
            done.wait(60)
        return compile_rules(rules, vocabulary)

    monkeypatch.setattr(backend, "Constraints", slowly)
    with endless() as (_, server), ThreadPoolExecutor() as pool:
        slow = pool.submit(server.text, bad_words=["b"])
        assert compiling.wait(60)
        assert (server.text(), server.get("/health").status_code) == ("aaaa", 200)
        assert not slow.done()
        done.set()


class EndlessCompiling:
    """Stands in for compiling: rules that ban a word other than "quick" never finish."""

    def __init__(self, monkeypatch):
        self.begun, self.running, self._compile = [], set(), backend.Constraints
        monkeypatch.setattr(backend, "Constraints", self)

    def __call__(self, rules, vocabulary):
        if rules and (word := rules[0].words[0]) != "quick":
            self.begun.append(word)
            self.running.add(word)
            try:
                for _ in paced(itertools.count(), 1000):
                    pass
            finally:
                self.running.remove(word)
        return self._compile(rules, vocabulary)


def test_slow_rules_let_quick_ones_by_and_stop_when_their_client_leaves(monkeypatch):
    compiling, big = EndlessCompiling(monkeypatch), {"user": "x" * 300_000}
    with endless() as (_, server), ExitStack() as clients:
        for n in range(20):
            clients.enter_context(send(server, bad_words=[f"slow{n}"]))
        until(lambda: len(compiling.running) == 20)
        assert server.text(bad_words=["quick"]) == "aaaa"
        with send(server, bad_words=["in line"], **big):
            until(lambda: server.metric("logitsmith_requests_preparing") == 21)
        until(lambda: left(server) == 1)
        clients.close()
        until(lambda: not compiling.running)
        assert server.text(bad_words=["quick"], **big) == "aaaa"
        assert "in line" not in compiling.begun


def is_waiting_for_a_turn():
    stacks = map(traceback.extract_stack, sys._current_frames().values())
    return any(frame.name == "turn_of" for stack in stacks for frame in stack)


def test_grammars_compile_two_at_a_time_and_not_for_clients_that_left(monkeypatch):
    matcher, begun, done = llguidance.LLMatcher, [], threading.Event()

    def slowly(*arguments, **options):
        begun.append(threading.current_thread())
        done.wait(60)
        return matcher(*arguments, **options)

    monkeypatch.setattr(llguidance, "LLMatcher", slowly)
    with endless() as (_, server):
        with ExitStack() as clients:
            for _ in range(6):
                clients.enter_context(send(server, grammar='root ::= "a"'))
            until(lambda: server.metric("logitsmith_requests_preparing") == 6 and begun[1:])
            assert server.text() == "aaaa"
        until(lambda: left(server) == 6 and not is_waiting_for_a_turn())
        done.set()
        assert server.text(grammar='root ::= "a"') == "a"
        assert len(begun) == 2 + 1


def test_closing_the_model_ends_the_compiling(monkeypatch):
    compiling = EndlessCompiling(monkeypatch)
    with endless() as (model, server), ThreadPoolExecutor() as pool:
        errors = [
            pool.submit(server.refusal, COMPLETE, 503, prompt=">", bad_words=[word])
            for word in "bcd"
        ]
        until(lambda: len(compiling.running) == 3)
        model.close()
        assert [error.result()["code"] for error in errors] == ["closed"] * 3


@pytest.mark.parametrize(
    "rule",
    [
        {"action": "ban", "token_regex": ["stoppable"]},
        {"action": "ban", "words": [f"stoppable {n}" for n in range(9999)]},
        {"action": "ban", "pieces": [f"stoppable {n}" for n in range(999)]},
        {"action": "add", "value": 1, "words": [f"stoppable {n}" for n in range(999)]},
    ],
    ids=["token_regex", "words", "pieces", "boosts"],
)
def test_real_compiling_can_be_stopped_midway(smol, rule):
    rules, calls = rules_of(Rules([rule])), itertools.count()

    def leave_late():
        if next(calls) == 30:
            raise ClientDisconnect

    context = contextvars.copy_context()
    context.run(PACER.set, leave_late)
    with pytest.raises(ClientDisconnect):
        context.run(backend.Constraints, rules, smol)


def test_a_late_failure_is_one_error_event_without_a_path():
    def script(tokens):
        if len(tokens) > 3:
            raise OSError("/models/secret.gguf")
        return ENDLESS

    with endless(script) as (_, server):
        *pieces, last = server.events(COMPLETE, prompt=">")
        assert [piece["choices"][0]["text"] for piece in pieces] == ["a"] * 3
        assert last["error"]["type"] == "server_error"
        assert "secret" not in json.dumps(last) + json.dumps(
            server.refusal(COMPLETE, 500, prompt=">")
        )
        assert server.text(">", max_tokens=2) == "aa"


def test_health_says_when_the_engine_has_died():
    with endless() as (model, server):
        model.engine.decode = lambda feeds: sys.exit()
        assert server.refusal(COMPLETE, 503, prompt="abc", n=2)["code"] == "engine_stopped"
        assert server.get("/health").status_code == 503
        server.refusal(COMPLETE, 503, prompt="abc", stream=True)


def test_metrics_count_the_work():
    with endless() as (_, server):
        for _ in range(2):
            server.text("abcdef", max_tokens=3)
        until(lambda: server.metric("logitsmith_completion_tokens_total") == 6)
        assert server.metric("logitsmith_prompt_cached_tokens_total") == 5
        assert server.metric("logitsmith_time_to_first_token_seconds_count") == 2
        assert server.metric("logitsmith_tokens_per_second_count") == 2
        assert server.metric("logitsmith_rules_cache_hits_total") > 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_long_stream_with_an_error_and_exits_cleanly(number):
    with serving("--model", SMOL) as server, ThreadPoolExecutor() as pool:
        events = pool.submit(
            server.events, COMPLETE, prompt="Hi", max_tokens=4000, n=16, ignore_eos=True
        )
        until(lambda: server.metric("logitsmith_requests_running") == 1)
        server.process.send_signal(number)
        assert events.result()[-1]["error"]["code"] == "closed"
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log()


def test_a_signal_answers_an_unfinished_upload():
    with serving("--model", SMOL) as server, announce(server, 100) as connection:
        until(lambda: server.metric("logitsmith_requests_preparing") == 1)
        server.process.terminate()
        assert connection.recv(999).startswith(b"HTTP/1.1 503")
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log()


def test_a_body_that_will_be_too_large_is_not_waited_for():
    with endless() as (_, server), announce(server, 10**9) as connection:
        assert connection.recv(999).startswith(b"HTTP/1.1 413")


def test_a_port_in_use_and_a_bad_model_are_one_line_each(server, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF" + bytes(9))
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    for model, port, message in (
        (tmp_path, 0, "git lfs pull"),
        (SMOL, server.base_url.port, "Address already in use"),
        (tmp_path / "none.gguf", 0, "not a file or folder"),
        (tmp_path / "bad.gguf", 0, "damaged"),
    ):
        line = [COMMAND, "serve", "--model", model, "--host", "127.0.0.1", "--port", str(port)]
        result = subprocess.run(line, capture_output=True, text=True, check=False)
        (said,) = result.stderr.splitlines()
        assert (result.returncode, message in said) == (1, True), said
