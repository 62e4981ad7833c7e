"""Asks one question in any dialect, and gives the answer's text."""

import json
from contextlib import closing, contextmanager

import anthropic
import ollama

from support import user
from support.servers import CHAT


def anthropic_client(server, key="none"):
    return anthropic.Anthropic(base_url=server.url, api_key=key, max_retries=0)


@contextmanager
def ollama_client(server, key="none"):
    headers = {"Authorization": f"Bearer {key}"}
    with closing(ollama.Client(server.url, headers=headers, trust_env=False)) as client:
        yield client


def _in_chat(server, prompt, fields, is_streamed):
    if not is_streamed:
        return server.ok(CHAT, messages=user(prompt), **fields)["choices"][0]["message"]["content"]
    events = server.events(CHAT, messages=user(prompt), **fields)
    return "".join(event["choices"][0]["delta"].get("content", "") for event in events)


def _in_responses(server, prompt, fields, is_streamed):
    body = {"input": prompt, **fields}
    if not is_streamed:
        return server.ok("/v1/responses", **body)["output"][-1]["content"][0]["text"]
    events = _streamed(server, "/v1/responses", body)
    return "".join(event["delta"] for event in events if event["type"].endswith("text.delta"))


def _in_messages(server, prompt, fields, is_streamed):
    body = {"messages": user(prompt), **fields}
    if not is_streamed:
        return "".join(block["text"] for block in server.ok("/v1/messages", **body)["content"])
    events = _streamed(server, "/v1/messages", body)
    return "".join(event.get("delta", {}).get("text", "") for event in events)


def _in_ollamas_chat(server, prompt, fields, is_streamed):
    body = {"messages": user(prompt), "options": fields}
    lines = _streamed(server, "/api/chat", body, is_streamed)
    return "".join(line["message"]["content"] for line in lines)


def _in_ollamas_generate(server, prompt, fields, is_streamed):
    lines = _streamed(server, "/api/generate", {"prompt": prompt, "options": fields}, is_streamed)
    return "".join(line["response"] for line in lines)


def _streamed(server, path, body, is_streamed=True):
    response = server.post(path, json={**body, "stream": is_streamed})
    assert response.status_code == 200, response.text
    lines = (line.removeprefix("data: ") for line in response.text.splitlines())
    return [json.loads(line) for line in lines if line.startswith("{")]


# Each takes a server, a prompt, a chat's fields, and whether to stream.
ANSWER_IN = {
    "chat": _in_chat,
    "responses": _in_responses,
    "messages": _in_messages,
    "ollama chat": _in_ollamas_chat,
    "ollama generate": _in_ollamas_generate,
}
