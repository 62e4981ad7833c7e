"""A toy dialect, which shares nothing with OpenAI's, needs only its place in the list."""

import json

import jsonschema
import pytest

from logitsmith.api.messages import Message
from logitsmith.errors import GenerationError
from logitsmith.server.dialect import Bodies, Dialect, Endpoint
from logitsmith.server.dialects import DIALECTS
from logitsmith.server.exchange import Exchange
from logitsmith.server.http.conventions import Conventions, Credential, Framing
from logitsmith.server.limits import Limits
from logitsmith.server.openapi.requests import generation_fields
from logitsmith.server.openapi.shapes import TEXT, TEXT_OR_NULL, all_of, object_of
from logitsmith.server.reader import GENERATION
from logitsmith.server.responder import json_response

from support.servers import COMPLETE, serving_model
from support.upstream import connected


def error_body(error):
    return {"oops": str(error), "why": error.code}


class SayExchange(Exchange):
    def __init__(self, reader, body):
        fields, notices = reader.fields(body, ("say", *GENERATION))
        chat = reader.chat([Message("user", fields["say"])], fields)
        request = reader.request([chat], fields, notices)
        super().__init__(reader, request._replace(stream=fields.get("stream", True)))

    def whole(self, deltas):
        return {"said": "".join(event["said"] for delta in deltas for event in self.events(delta))}

    def events(self, delta):
        if delta.reply:
            self.replies[delta.choice] = delta.reply
        if delta.text:
            yield {"said": delta.text}

    def last_events(self, error):
        return [error_body(error) if error else {"done": True}]


async def say(responder):
    """Says something back."""
    return await responder.generate(SayExchange)


async def greet(responder):
    return json_response({"said": responder.request.path_params["whom"]})


def say_bodies():
    request = object_of({"say": TEXT, **generation_fields()}, "say")
    return Bodies(reply=all_of(said=TEXT), request=request, example={"say": "?", "stream": False})


TOY = Dialect(
    title="a toy's",
    endpoints=[
        Endpoint("POST", "/toy/say", say, say_bodies),
        Endpoint("GET", "/v1/greet/{whom}", greet),
    ],
    conventions=Conventions(
        credentials=[Credential("toy_key", "X-Toy-Key")],
        framing=Framing("application/x-ndjson", lambda data, encode: encode(data) + b"\n", b"\n"),
        error_body=error_body,
        error_schema=all_of(oops=TEXT, why=TEXT_OR_NULL),
    ),
    prefixes=("/toy/",),
)
KEY = {"X-Toy-Key": "sesame"}
BEARER = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def model():
    with connected("a| cat|.", "a| dog|.") as opened:
        yield opened


@pytest.fixture(scope="module")
def server(model):
    limits = Limits(body_bytes=500, stops=1)
    with serving_model(model, (*DIALECTS, TOY), api_key="sesame", limits=limits) as client:
        yield client


def post(server, headers=KEY, **body):
    return server.post("/toy/say", json={"say": "?", "temperature": 0, **body}, headers=headers)


def test_it_streams_in_its_own_framing_under_the_rules(server):
    response = post(server, bad_words=["cat"])
    *pieces, last = map(json.loads, response.text.splitlines())
    assert response.headers["content-type"] == "application/x-ndjson"
    assert "".join(piece["said"] for piece in pieces) == "a dog."
    assert last == {"done": True}
    assert post(server, stream=False).json() == {"said": "a cat."}


def test_each_dialect_takes_the_key_in_its_own_header_alone(server):
    for headers in ({}, BEARER, {"X-Toy-Key": "sesam"}):
        refused = post(server, headers)
        assert (refused.status_code, refused.json()["why"]) == (401, "invalid_api_key")
        assert "`X-Toy-Key: KEY`" in refused.json()["oops"]
        assert "www-authenticate" not in refused.headers
    assert server.get("/v1/greet/you", headers=KEY).json() == {"said": "you"}
    refused = server.post(COMPLETE, json={"prompt": "?"}, headers=KEY)
    assert refused.json()["error"]["code"] == "invalid_api_key"
    assert refused.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("POST", "/toy/say", "{", 400, "invalid_json"),
        ("POST", "/toy/say", '{"say": "?", "bad_wrods": ["a"]}', 400, "unknown_field"),
        ("POST", "/toy/say", '{"say": "?", "stop": ["a", "b"]}', 400, "limit_exceeded"),
        ("POST", "/toy/say", " " * 501, 413, "body_too_large"),
        ("POST", "/toy/say", "{}", 500, None),  # the toy's own fault
        ("GET", "/toy/say", "", 405, "no_such_route"),
        ("POST", "/toy/shout", "{}", 404, "no_such_route"),
    ],
    ids=["no JSON", "misspelt", "a limit", "too large", "a crash", "the method", "the path"],
)
def test_every_refusal_has_its_shape(server, method, path, body, status, code):
    response = server.request(method, path, content=body, headers=KEY)
    assert response.status_code == status
    assert response.json().keys() == {"oops", "why"}
    assert response.json()["why"] == code


def test_a_failure_in_mid_stream_has_its_shape(server, model, monkeypatch):
    def fail(job):
        job.may_be_refused = False
        job.end(GenerationError("It broke.", code="broken"))

    monkeypatch.setattr(model._backend, "start", fail)
    assert post(server).text == '{"oops":"It broke.","why":"broken"}\n'


def test_it_is_counted_and_named(server):
    post(server)
    metrics = server.get("/metrics", headers=BEARER).text
    assert 'logitsmith_requests_total{route="/toy/say",status="200"}' in metrics
    assert "and a toy's" in server.get("/nowhere", headers=BEARER).json()["error"]["message"]


def test_the_openapi_document_describes_it(server):
    document = server.get("/openapi.json").json()
    operation = document["paths"]["/toy/say"]["post"]
    assert operation["description"] == "Says something back."
    assert operation["security"] == [{"toy_key": []}, {}]
    scheme = document["components"]["securitySchemes"]["toy_key"]
    assert scheme == {"type": "apiKey", "in": "header", "name": "X-Toy-Key"}
    assert document["paths"]["/v1/greet/{whom}"]["get"]["parameters"][0]["name"] == "whom"
    request = operation["requestBody"]["content"]["application/json"]
    assert "bad_words" in request["schema"]["properties"]
    for name, headers in (("200", KEY), ("default", {})):
        schema = operation["responses"][name]["content"]["application/json"]["schema"]
        jsonschema.validate(post(server, headers, **request["example"]).json(), schema)
