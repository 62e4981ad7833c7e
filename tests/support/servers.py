"""Servers on loopback: the real command in a process, or the app on a scripted engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import uvicorn

from logitsmith.errors import RequestError
from logitsmith.rules.rule_set import RuleSet
from logitsmith.server.app import create_app
from logitsmith.server.config import Config
from logitsmith.server.dialects import DIALECTS
from logitsmith.server.policies.policy import LivePolicies, Policies, ServerPolicy, digest_of
from logitsmith.server.reader import Reader
from logitsmith.server.serving import reserve

COMMAND = str(Path(sys.executable).with_name("logitsmith"))
LLAMA_SERVER = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
OLLAMA = os.environ.get("OLLAMA") or shutil.which("ollama")
CHAT, COMPLETE = "/v1/chat/completions", "/v1/completions"
_OF_A_POLICY = ("rules", "shadow", "rule_sets", "fallback")


def until(condition, seconds=60):
    """Waits for something that is sure to happen; the limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def blocks_in(response):
    """Returns a stream's events as they are written, without the keep-alives of a slow one."""
    return [block for block in response.text.split("\n\n") if block and block != ": keep-alive"]


class Client(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, timeout=120, trust_env=False)
        self.url = url

    def ok(self, path, **body):
        response = self.post(path, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, path, status=400, **body):
        response = self.post(path, json=body)
        assert response.status_code == status, response.text
        return response.json()["error"]

    def events(self, path, **body):
        response = self.post(path, json={**body, "stream": True})
        assert response.status_code == 200, response.text
        *events, last = [block.removeprefix("data: ") for block in blocks_in(response)]
        return [json.loads(event) for event in (events if last == "[DONE]" else [*events, last])]

    def text(self, prompt="Hi", **fields):
        body = {"prompt": prompt, "temperature": 0, "max_tokens": 4, **fields}
        return self.ok(COMPLETE, **body)["choices"][0]["text"]

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.get("/metrics").text, re.MULTILINE)
        return float(found[1]) if found else 0.0


@contextmanager
def serving(*arguments, command=COMMAND, **popen):
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("wb") as log:
        line = [command, "serve", "--host", "127.0.0.1", "--port", "0", *map(str, arguments)]
        process = subprocess.Popen(line, stdout=log, stderr=log, **popen)

        def read_log():
            return Path(log.name).read_text(encoding="utf-8")

        def address():
            assert process.poll() is None, read_log()
            return re.search(r"Serving .* at (http://\S+)", read_log())

        try:
            with Client(until(address, 600)[1]) as client:
                client.process, client.log = process, read_log
                yield client
        finally:
            process.terminate()
            process.wait(60)


@contextmanager
def serving_model(model, dialects=DIALECTS, api_key=None, **config):
    """The fields of a policy may stand among those of the `config`, for a server with just one."""
    own = {name: config.pop(name) for name in _OF_A_POLICY if name in config}
    digests = (digest_of(api_key.encode()),) if api_key else ()
    config.setdefault(
        "policies", LivePolicies(Policies([ServerPolicy(**own, key_digests=digests)]))
    )
    settings = uvicorn.Config(
        create_app(model._backend, Config(**config), dialects),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
    )
    server = uvicorn.Server(settings)
    with reserve("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started)
            with Client(url) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def without_vocabulary(model, monkeypatch):
    """Serves a model as a proxy would that has no vocabulary. A request's rules are not read."""

    class Backend:
        def __getattr__(self, name):
            if name == "vocabulary" and is_serving:
                raise RequestError("There is no vocabulary.")
            return getattr(model._backend, name)

    is_serving = False
    monkeypatch.setattr(Reader, "_rules", lambda *_: (RuleSet(), []))
    with serving_model(SimpleNamespace(_backend=Backend())) as client:
        is_serving = True
        yield client


@contextmanager
def foreign_server(*command, health="/health", **popen):
    """Another project's server, which takes --host and --port."""
    port = _free_port()
    line = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with _running(line, port, health, **popen) as client:
        yield client


@contextmanager
def ollama(gguf, threads, program=OLLAMA):
    """Ollama in a scratch home, with a GGUF imported as "test" under its default template."""
    port = _free_port()
    with tempfile.TemporaryDirectory() as home:
        env = {name: value for name, value in os.environ.items() if "OLLAMA" not in name}
        env |= {"HOME": home, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
        (recipe := Path(home) / "Modelfile").write_text(
            f"FROM {gguf}\nPARAMETER num_thread {threads}\n", encoding="utf-8"
        )
        with _running([program, "serve"], port, "/", env=env) as client:
            line = [program, "create", "test", "--file", recipe]
            subprocess.run(line, env=env, check=True, capture_output=True)
            yield client


def _free_port():
    with reserve("127.0.0.1", 0) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(line, port, health, **popen):
    with tempfile.TemporaryFile() as log, Client(f"http://127.0.0.1:{port}") as client:
        process = subprocess.Popen(line, stdout=log, stderr=log, **popen)

        def is_up():
            assert process.poll() is None, (log.seek(0), log.read().decode()[-4000:])[1]
            time.sleep(0.2)
            with suppress(httpx.TransportError):
                return client.get(health).is_success

        try:
            until(is_up, 900)
            client.timeout, client.process = 600, process
            yield client
        finally:
            process.terminate()
            process.wait(120)
