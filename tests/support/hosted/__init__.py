"""Strict fakes of the hosted APIs. Each refuses what its service is known to refuse.

The fields are those of each maker's SDK: openai 3.76, mistralai 3.14 and openrouter 1.3. Gemini,
DeepSeek and Anthropic have none for this route, so theirs follow their guides and users' reports.
"""

import json
import re
from contextlib import closing, contextmanager
from types import SimpleNamespace

from openai import OpenAI
from openai.lib.streaming._deltas import accumulate_delta

from logitsmith import Rules
from logitsmith.backends.remote.backend import RemoteBackend
from logitsmith.rules.rules import rules_of

from support.hosted.anthropic import AnthropicMessages
from support.hosted.openai import Azure, AzureDeployment, OpenAi, ReasoningOpenAi
from support.hosted.others import Anthropic, DeepSeek, Gemini, Mistral, OpenRouter
from support.hosted.service import KEY, MODEL, RefusedError, Turn
from support.servers import CHAT, Client, serving_model
from support.upstream import on_loopback

__all__ = [
    "KEY",
    "MODEL",
    "SERVICES",
    "Anthropic",
    "AnthropicMessages",
    "Azure",
    "AzureDeployment",
    "DeepSeek",
    "Gemini",
    "Mistral",
    "OpenAi",
    "OpenRouter",
    "ReasoningOpenAi",
    "RefusedError",
    "Turn",
    "hosting",
    "proxied",
]

SERVICES = [
    OpenAi,
    ReasoningOpenAi,
    Azure,
    AzureDeployment,
    Gemini,
    Mistral,
    DeepSeek,
    OpenRouter,
    Anthropic,
]


class HostedClient(Client):
    """A proxy's client, with OpenAI's own beside it."""

    def __init__(self, url):
        super().__init__(url)
        self.openai = OpenAI(base_url=f"{url}/v1", api_key="-", max_retries=0)

    def __exit__(self, *details):
        self.openai.close()
        super().__exit__(*details)

    def response_events(self, **body):
        response = self.post("/v1/responses", json={**body, "stream": True})
        assert response.status_code == 200, response.text
        return [json.loads(data) for data in re.findall(r"(?m)^data: (.*)", response.text)]

    def streamed_message(self, **body):
        """Returns the message that a chat's deltas add up to, with every field that they have."""
        message = {}
        for event in self.events(CHAT, **body):
            for choice in event["choices"]:
                accumulate_delta(message, choice["delta"])
        for call in message.get("tool_calls", ()):
            del call["index"]
        return message


@contextmanager
def hosting(service):
    """Runs a service, and gives it its `url`."""
    with on_loopback(service.answer) as port:
        service.url = f"http://127.0.0.1:{port}{service.base}{service.query}"
        yield service


@contextmanager
def proxied(service, rules=None, method=None, **config):
    """Yields the client of a proxy in front of a service, under the server's own `rules`."""
    with hosting(service):
        backend = RemoteBackend(
            service.url, MODEL, method=method, outlives_upstream=True, **service.credentials
        )
        model = SimpleNamespace(_backend=backend)
        with (
            closing(backend),
            serving_model(model, rules=rules_of(rules or Rules()), **config) as served,
            HostedClient(served.url) as client,
        ):
            yield client
