"""The servers under test, on the same model file and threads, and a client that costs little."""

import http.client
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from typing import Any

from logitsmith import Rules

from support.servers import foreign_server, serving
from support.sources import official_gguf

SLOTS, CONTEXT = 8, 1024


@dataclass(frozen=True)
class Setup:
    llama_server: str
    threads: int
    rounds: int
    phrases: list[str]  # about 2,500
    big_list: Rules  # about 50,000
    big_model: str | None = None  # a GGUF file of SmolLM3
    proxy_model: str | None = None  # a GGUF file for the proxy's upstreams
    ollama: str = "ollama"
    questions: str | None = None  # JSON Lines, each with a source, a question and its answer
    grounding_model: str | None = None
    shape_model: str | None = None
    model: str | None = None  # a GGUF file of SmolLM2-135M

    def gguf(self) -> object:
        return self.model or official_gguf()

    def ours(self, *more: object, model: object = None) -> AbstractContextManager[Any]:
        sizes = ["--threads", self.threads, "--parallel", SLOTS, "--context", CONTEXT]
        return serving("--model", model or self.gguf(), *sizes, *more)

    def native(self, *more: object, model: object = None) -> AbstractContextManager[Any]:
        sizes = ["--threads", self.threads, "--parallel", SLOTS, "--ctx-size", SLOTS * CONTEXT]
        return foreign_server(self.llama_server, "--model", model or self.gguf(), *sizes, *more)

    def bindings(self) -> AbstractContextManager[Any]:
        options = ["--n_threads", self.threads, "--n_threads_batch", self.threads]
        options += ["--n_ctx", CONTEXT, "--logits_all", False, "--interrupt_requests", False]
        command = [sys.executable, "-m", "llama_cpp.server", "--model", self.gguf()]
        return foreign_server(*command, *options, "--verbose", False, health="/v1/models")


def encoded(**body: object) -> bytes:
    return json.dumps(body).encode()


def send_all(server: Any, path: str, clients: list[list[bytes]]) -> list[bytes]:
    """Each client sends its bodies one after another, and all clients at once."""

    def send(bodies: list[bytes]) -> list[bytes]:
        answers = []
        with closing(http.client.HTTPConnection("127.0.0.1", server.base_url.port)) as connection:
            for body in bodies:
                connection.request("POST", path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                answers.append(response.read())
                if response.status != 200:
                    raise RuntimeError(answers[-1].decode())
        return answers

    with ThreadPoolExecutor(len(clients)) as pool:
        return [answer for answers in pool.map(send, clients) for answer in answers]
