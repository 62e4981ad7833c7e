import logging

import pytest

from support.servers import COMPLETE, serving_model

BODY = {"prompt": ">", "max_tokens": 1}


def status(server, **headers):
    return server.post(COMPLETE, json=BODY, headers=headers).status_code


def test_the_key_guards_every_route_that_does_work(scripted):
    with serving_model(scripted, api_key="sesame") as server:
        paths = server.get("/openapi.json").json()["paths"]
        routes = [(method, path) for path, methods in paths.items() for method in methods]
        routes += [("post", "/playground/trace"), ("post", "/playground/list")]
        opened = {
            path for method, path in routes if server.request(method, path).status_code != 401
        }
        assert opened == {"/health", "/ready"}
        for wrong in (
            "Bearer sesam",
            "Bearer sesame2",
            "sesame",
            "Basic sesame",
            "Bearer sésame".encode(),
        ):
            assert status(server, Authorization=wrong) == 401
        assert status(server, Authorization="bearer sesame", Host="llm.example") == 200


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Origin": "https://pages.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
def test_a_foreign_page_cannot_drive_a_keyless_server(toy, headers, expected):
    assert status(toy, **headers) == expected


def test_cors_is_off_unless_an_origin_is_named(toy, scripted):
    asking = {"Origin": "https://app.example", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in toy.options(COMPLETE, headers=asking).headers
    with serving_model(scripted, cors_origins=("https://app.example",)) as server:
        granted = server.options(COMPLETE, headers=asking).headers
        assert granted["access-control-allow-origin"] == "https://app.example"
        assert status(server, Origin="https://app.example") == 200
        assert status(server, Origin="https://other.example") == 403


def test_a_request_logs_one_line_without_its_prompt_or_key(scripted, caplog):
    with (
        caplog.at_level(logging.INFO, "logitsmith"),
        serving_model(scripted, api_key="sesame") as server,
    ):
        server.headers["Authorization"] = "Bearer sesame"
        server.text("secret", max_tokens=1)
        server.post("/secret%0Aforged?key=sesame", json={})
    first, second = (r.getMessage() for r in caplog.records if r.name.startswith("logitsmith"))
    assert first.startswith("POST /v1/completions 200")
    assert "prompt=6" in first
    assert second.startswith("POST other 404")
    assert "se" not in (first + second).replace("POST", "")
