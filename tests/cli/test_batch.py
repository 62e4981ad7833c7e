import json
import subprocess
import time
from pathlib import Path

import pytest
from filelock import FileLock
from openai.types.chat import ChatCompletion

from logitsmith import GenerationError
from logitsmith.backends.local.backend import LocalBackend
from logitsmith.cli import terminal

from support import FRANCE, SMOL, user
from support.scripted import checksum, checksum_reply, scripted_model, toy_vocabulary
from support.servers import CHAT, COMMAND, COMPLETE, until
from support.upstream import error, faking, saying


def request(name, url=COMPLETE, **body):
    return {"custom_id": name, "method": "POST", "url": url, "body": body or {"prompt": name}}


def lines_of(path="out.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def texts():
    answers = [line for line in lines_of() if not line["error"]]
    return sorted((a["custom_id"], a["response"]["body"]["choices"][0]["text"]) for a in answers)


def expected(names):
    return sorted((name, checksum_reply(name)) for name in names)


@pytest.fixture
def scripted(use):
    with scripted_model(toy_vocabulary(), checksum) as model:
        use(model)
        yield model


@pytest.fixture
def batch(cli, write, scripted):
    return lambda lines, *more: cli("batch", write("in.jsonl", lines), "out.jsonl", "--json", *more)


def test_each_line_gets_its_own_answer_with_every_slot_busy(batch, scripted, monkeypatch):
    monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_REPORTS", 0)
    names = [f"n{number}" for number in range(40)]
    result = batch([*map(request, names)])
    assert (result.code, texts()) == (0, expected(names))
    counts = {"total": 40, "resumed": 0, "answered": 40, "failed": 0, "cut": 40, "filtered": 0}
    assert result.json() == counts | {"warnings": {}}
    assert {path.name for path in Path().iterdir()} == {"in.jsonl", "out.jsonl"}
    assert "Answering: 7 of 40 requests." in result.err
    assert len(scripted.engine.batches) < 1.5 * 40 * 16 / 4


@pytest.mark.parametrize(
    ("bad", "custom_id", "status", "cause"),
    [
        ('{"custom_id": "x", "url": ', "x", None, "does not parse: Expecting value: column 26."),
        ("[1]", None, None, "not an object"),
        ({"url": COMPLETE, "body": {}}, None, None, "custom_id"),
        (request("a"), "a", None, "Line 1 has this custom_id too"),
        (request("x", "/v1/embeddings"), "x", None, "url is '/v1/embeddings'"),
        (request("x", ["/v1/choose"]), "x", None, "url is"),
        (request("x") | {"method": "GET"}, "x", None, "POST"),
        (request(7) | {"body": "Hi"}, 7, None, "body must be an object"),
        (request("x") | {"bad_words": ["a"]}, "x", None, "Put it inside"),
        (request("x", prompt="Hi", temperature=-1), "x", 400, "temperature"),
        (request("x", prompt="Hi", bad_word=["a"]), "x", 400, "Did you mean bad_words?"),
        (request("x", prompt="Hi", n=500), "x", 400, "--limit choices=500"),
        (request("x", "/v1/choose", prompt="Hi"), "x", 400, "options"),
    ],
)
def test_a_bad_line_gets_an_error_line(batch, bad, custom_id, status, cause):
    for _ in range(2):
        result = batch([request("a"), "", bad, request("b")])
        (line,) = [line for line in lines_of() if line["error"]]
        assert (result.code, texts(), line["custom_id"]) == (1, expected("ab"), custom_id)
        assert (line["response"] and line["response"]["status_code"]) == status
        assert line["error"]["message"].startswith("Line 3: ")
        assert cause in line["error"]["message"]
        assert line["error"]["message"] in result.err


def test_a_mended_line_replaces_its_error(batch):
    batch([request("a"), request("b", prompt=5)])
    result = batch([request("a"), request("b")])
    assert (result.code, result.json()["resumed"], len(lines_of())) == (0, 1, 2)
    assert texts() == expected("ab")


def test_it_goes_on_from_wherever_the_file_was_cut(batch):
    lines = [*map(request, "abc")]
    batch(lines)
    whole = Path("out.jsonl").read_bytes()
    end = whole.index(b"\n")
    for size in (0, 3, end - 1, end, end + 1, end + 40, len(whole) - 1, len(whole)):
        Path("out.jsonl").write_bytes(whole[:size])
        kept = whole[: size + 1].count(b"\n")
        assert (batch(lines).json()["answered"], texts()) == (3 - kept, expected("abc"))
        assert Path("out.jsonl").read_bytes().splitlines()[:kept] == whole.splitlines()[:kept]


@pytest.mark.parametrize("change", [([request("a", prompt="z")],), ([request("a")], "--ban", "z")])
def test_an_answer_to_something_else_is_not_taken_as_done(batch, change):
    batch([request("a"), "broken"])
    before = Path("out.jsonl").read_bytes()
    result = batch(*change)
    assert (result.code, "for another request, model or rules" in result.err) == (2, True)
    assert Path("out.jsonl").read_bytes() == before


@pytest.mark.parametrize("content", ["My novel", json.dumps(request("a")), '{"id": 1}\n'])
def test_another_file_is_never_overwritten(batch, write, content):
    write("out.jsonl", content)
    assert "is no batch output" in batch([request("a")]).err
    assert Path("out.jsonl").read_text() == content


def test_another_programs_errors_are_not_taken_for_ours(batch, write):
    line = {"id": "batch_req_1", "custom_id": "z", "response": None, "error": {"code": "expired"}}
    before = Path(write("out.jsonl", [line])).read_bytes()
    assert "is another program's" in batch([request("a")]).err
    assert Path("out.jsonl").read_bytes() == before


def test_files_that_cannot_be_used(cli, batch):
    assert "is empty" in batch([]).err
    for indent in (None, 2):
        assert "not JSON Lines" in batch(json.dumps([request("a")], indent=indent)).err
    with FileLock(".out.jsonl.lock"):
        assert "Another batch is writing" in batch([request("a")]).err
    assert "overwrite the input" in cli("batch", "in.jsonl", "in.jsonl").err
    assert "Cannot write" in cli("batch", "in.jsonl", "none/out.jsonl").err
    assert "is not a file" in cli("batch", "in.jsonl", ".").err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32-be"])
def test_a_file_saved_another_way_is_the_same_batch(batch, encoding):
    names = ["é", "a\u2028b"]
    lines = [request(name, prompt="Hi") for name in names]
    batch("\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines).encode(encoding))
    assert texts() == sorted((name, checksum_reply("Hi")) for name in names)
    assert batch(lines).json()["resumed"] == 2


def test_a_failing_backend_stops_the_run_and_is_tried_again(batch, monkeypatch):
    def fail(*_):
        raise GenerationError("It is down.")

    names = [str(number) for number in range(30)]
    with monkeypatch.context() as patch:
        patch.setattr(LocalBackend, "start", fail)
        result = batch([*map(request, names)])
    assert (result.code, len(lines_of()), "Stopped after 16" in result.err) == (1, 16, True)
    assert (batch([*map(request, names)]).code, len(lines_of())) == (0, 30)
    assert texts() == expected(names)


def test_every_route_answers_as_the_server_does(cli, write, use, model, server):
    use(model)
    greedy = {"temperature": 0, "bad_words": ["Paris"], "repeatable": True}
    bodies = {
        CHAT: {"messages": user(FRANCE), "max_tokens": 9, "odd": 1, **greedy},
        COMPLETE: {"prompt": ["The capital of France is", "1, 2,"], "max_tokens": 3, **greedy},
        "/v1/responses": {"input": FRANCE, "max_output_tokens": 3, "temperature": 0},
        "/v1/choose": {"prompt": "The capital of France is", "options": ["Lyon", "Paris"]},
    }
    streamed = {CHAT: {"stream": True, "stream_options": {"include_usage": True}}}
    lines = [request(url, url, **body, **streamed.get(url, {})) for url, body in bodies.items()]
    result = cli("batch", write("in.jsonl", lines), "out.jsonl")
    assert (result.code, result.out, "unknown_fields in 1 answer" in result.err) == (0, "", True)
    ours = {line["custom_id"]: line["response"]["body"] for line in lines_of()}
    for url, body in bodies.items():
        theirs = server.ok(url, **body)
        assert ours[url].keys() == theirs.keys()
        for name in ("object", "choices", "choice", "logitsmith"):
            assert ours[url].get(name) == theirs.get(name)
    assert ChatCompletion.model_validate(ours[CHAT]).usage.completion_tokens == 9


@pytest.mark.slow
def test_a_real_run_goes_on_after_a_kill(tmp_path, write):
    body = {"prompt": "The capital of France is", "temperature": 0}
    lines = [request(str(n), **body, max_tokens=2 + n % 7) for n in range(24)]
    output = tmp_path / "out.jsonl"
    line = [COMMAND, "batch", "-m", SMOL, "--parallel", "2", "--context", "64", "--ban", "Paris"]
    line += ["--json", write("in.jsonl", lines), output]
    with subprocess.Popen(line, cwd=tmp_path) as process:
        until(lambda: output.exists() and output.read_bytes().count(b"\n") >= 2)
        process.kill()
    before = output.read_bytes()
    summary = json.loads(subprocess.check_output(line, cwd=tmp_path))
    assert 2 <= summary["resumed"] == before.count(b"\n") < 24
    assert output.read_bytes().startswith(before)
    assert sorted(int(answer["custom_id"]) for answer in lines_of(output)) == [*range(24)]
    assert "Paris" not in output.read_text()


def test_an_upstream_answers_under_the_rules_and_its_failures_are_tried_again(cli, write):
    async def busy(_):
        return error(429, "Slow down.")

    lines = [request(name, CHAT, model=name, messages=user("?")) for name in ("first", "second")]
    with faking("a| cat|.", "a| dog|.") as fake:
        line = ["batch", "--upstream", fake.url, "--ban", "cat", "in.jsonl", "out.jsonl"]
        write("in.jsonl", lines[:1])
        assert cli(*line).code == 0
        write("in.jsonl", lines)
        fake.fault = busy
        assert (cli(*line).code, lines_of()[1]["response"]["status_code"]) == (1, 429)
        fake.fault = None
        assert cli(*line, "--json").json()["resumed"] == 1
    bodies = [answer["response"]["body"] for answer in lines_of()]
    answers = [(body["model"], body["choices"][0]["message"]["content"]) for body in bodies]
    assert answers == [("first", "a dog."), ("second", "a dog.")]


@pytest.mark.parametrize("headers", [{"retry-after": "0.3"}, {"retry-after-ms": "300"}], ids=str)
def test_it_waits_as_the_upstream_says(cli, write, headers):
    times = []

    async def busy_once(_):
        times.append(time.monotonic())
        fake.fault = None
        return error(429, "Slow down.", **headers)

    def model(written):
        times.append(time.monotonic())
        return saying("a| dog|.")(written)

    write("in.jsonl", [request("one", CHAT, model="first", messages=user("?"))])
    with faking(model=model, fault=busy_once) as fake:
        result = cli("batch", "--upstream", fake.url, "--ban", "cat", "in.jsonl", "out.jsonl")
    assert (result.code, [line["error"] for line in lines_of()]) == (0, [None])
    assert times[1] - times[0] >= 0.3


@pytest.mark.parametrize(
    ("headers", "requests"),
    [
        ({"retry-after": "0"}, 9),
        ({"retry-after": "0", "x-should-retry": "false"}, 1),
        ({"retry-after": "86400"}, 1),
    ],
    ids=str,
)
def test_it_does_not_wait_for_ever(cli, write, headers, requests):
    async def busy(_):
        return error(429, "Slow down.", **headers)

    write("in.jsonl", [request("one", CHAT, model="first", messages=user("?"))])
    with faking(fault=busy) as fake:
        result = cli("batch", "--upstream", fake.url, "--ban", "cat", "in.jsonl", "out.jsonl")
    assert (result.code, len(fake.bodies)) == (1, requests)
