"""A stream that holds its text is never silent for long."""

import pytest

from logitsmith import Rules
from logitsmith.server.http import streams

from support import user
from support.hosted import MODEL, Gemini, OpenAi, proxied
from support.servers import CHAT

RESPONSES = "/v1/responses"


@pytest.mark.parametrize(
    ("kind", "path", "body", "sign"),
    [
        (OpenAi, CHAT, {"messages": user("Hi")}, ": keep-alive"),
        (OpenAi, RESPONSES, {"input": "Hi"}, "event: response.in_progress"),
        (Gemini, RESPONSES, {"input": "Hi"}, "event: response.in_progress"),
    ],
    ids=["chat", "own dialect", "translated"],
)
def test_a_held_stream_is_kept_alive(kind, path, body, sign, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.05)
    service = kind("We dig in.")
    service.pause = 1
    lines = []
    with (
        proxied(service, Rules().ban(words=["delve"])) as server,
        server.stream("POST", path, json=body | {"stream": True}) as response,
    ):
        for line in response.iter_lines():
            lines.append(line)
            if lines.count(sign) == 3:  # the upstream waits for that
                service.resume.set()
    assert lines.count(sign) >= 3
    assert "We dig in." in "".join(lines)


def test_a_held_response_is_kept_alive_under_the_upstreams_id(monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.05)
    service = OpenAi('{"plan": "dig"}')
    service.pause = 1
    fields = {"model": MODEL, "input": "Hi", "text": {"format": {"type": "json_object"}}}
    with (
        proxied(service, Rules().ban(words=["delve"])) as server,
        server.openai.responses.stream(**fields) as stream,
    ):
        next(stream)
        service.resume.set()
        response = stream.get_final_response()
        server.ok(RESPONSES, input="And?", previous_response_id=response.id)
    assert response.output_text == '{"plan": "dig"}'
