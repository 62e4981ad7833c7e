"""`choose`, and what `generate` says about its answer."""

import json

import pytest

from logitsmith import Rules

from support import FRANCE, user
from support.scripted import wanting
from support.upstream import faking

PERSON = {"type": "object", "properties": {"age": {"enum": [36]}}, "required": ["age"]}


@pytest.fixture
def generate(cli, use):
    def run(reply, *arguments, **settings):
        with wanting(reply, **settings) as model:
            use(model)
            return cli("generate", "--raw", "--temperature", 0, *arguments, ">")

    return run


def test_choose_prints_what_the_library_says(cli, use, model):
    use(model)
    line = ["choose", "--option", "Lyon", "--option", "Paris", "--repeatable"]
    messages = [{"role": "system", "content": "Be brief."}, *user(FRANCE)]
    decision = model.choose(messages, ["Lyon", "Paris"], repeatable=True)
    answer = cli(*line, "--system", "Be brief.", "--json", stdin=FRANCE).json()
    assert (answer["choice"], answer["probabilities"]) == ("Paris", decision.probabilities)
    result = cli(*line, "--raw", "The capital of France is")
    rows = [row.split("\t") for row in result.out.splitlines()]
    assert [text for _, text in rows] == ["Paris", "Lyon"]
    assert sum(float(share) for share, _ in rows) == pytest.approx(1, abs=1e-3)
    assert "mean little" in cli("choose", "--option", "Zx", "--option", "Qv", FRANCE).err
    assert cli("choose", "--option", "Yes,No", FRANCE).code == 2


def test_generate_says_when_a_reply_was_cut(generate):
    assert generate("a|b|c").err == ""
    cut = generate("a|b|c", "--max-tokens", 2)
    assert (cut.code, cut.out) == (0, "ab\n")
    assert cut.err == "warning: The reply was cut after 2 tokens. Raise --max-tokens.\n"
    (line,) = generate("|".join("abcdefgh"), context=4).err.splitlines()
    assert "filled the context" in line
    Rules().halt(substrings=["b"]).save("halt.json")
    assert "ended by a rule" in generate("a|b|c", "--rules", "halt.json").err


def test_generate_as_json(generate):
    reply = {"text": "ab", "reasoning": "", "finish_reason": "length", "completion_tokens": 2}
    printed = generate("a|b|c", "--max-tokens", 2, "--json").json()
    assert printed == reply | {"rewinds": 0, "warnings": []}


@pytest.mark.parametrize(
    ("reply", "schema", "tokens", "code"),
    [
        ('{"|age|":|36|}', PERSON, 4, 1),
        ('{"|age|":|36|}', PERSON, 5, 0),
        ("1|2|3", {"type": "integer"}, 2, 1),
        ("1|2|3", {"type": "integer"}, 9, 0),
    ],
)
def test_generate_fails_if_json_is_incomplete(generate, reply, schema, tokens, code):
    result = generate(reply, "--json-schema", json.dumps(schema), "--max-tokens", tokens)
    assert result.out == "".join(reply.split("|")[:tokens]) + "\n"
    assert (result.code, "JSON is incomplete" in result.err) == (code, bool(code))


@pytest.mark.parametrize(
    "saved",
    [
        PERSON,
        {"name": "p", "schema": PERSON},
        {"type": "json_schema", "json_schema": {"schema": PERSON}},
    ],
)
def test_a_schema_in_a_file(generate, write, saved):
    path = write("person", json.dumps(saved, indent=2).encode("utf-16"))
    assert generate('{"age":|36|}', "--json-schema", path).json() == {"age": 36}
    assert generate('{"age":|35|}', "--json-schema", path, "--max-tokens", 2).out != '{"age":35\n'


def test_a_schema_on_a_real_model(cli, write, use, model):
    use(model)
    path = write("person.json", json.dumps(PERSON | {"additionalProperties": False}))
    line = ["generate", "--json-schema", path, "--temperature", 0, "My age?"]
    assert (cli(*line).json(), cli(*line, "--max-tokens", 2).code) == ({"age": 36}, 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [("none.json", "JSON or a file. Cannot read"), ("{a: 1}", "is not JSON"), ("bad", "line 2")],
)
def test_a_schema_that_cannot_be_read(cli, write, given, message):
    write("bad", "{\n,")
    result = cli("generate", "-m", "unread", "--json-schema", given, "Hi")
    assert (result.code, message in result.err) == (2, True)


def test_only_a_typed_flag_is_refused_for_having_no_effect(cli, generate, monkeypatch):
    for name, value in {"THREADS": "1", "DRAFTS": "0", "UPSTREAM_TIMEOUT": "60"}.items():
        monkeypatch.setenv(f"LOGITSMITH_{name}", value)
    with faking("a| cat|.") as fake:
        line = ["--upstream", fake.url, "--model", "first"]
        assert cli("generate", *line, "?").out == "a cat.\n"
        assert "--threads is not for --upstream" in cli("serve", *line, "--threads", 1).err
        assert "--no-drafts is not for --upstream" in cli("serve", *line, "--no-drafts").err
    assert generate("a|b").out == "ab\n"
    assert "--upstream-timeout is for --upstream" in generate("a", "--upstream-timeout", 60).err


def test_an_upstream_is_refused_at_once_where_every_request_would_be(cli, write):
    line = ["--upstream", "http://127.0.0.1:9", "--repeatable"]
    for command in (["serve"], ["batch", write("in.jsonl", "{}"), "out.jsonl"]):
        result = cli(*command, *line)
        assert (result.code, "--repeatable is not for --upstream" in result.err) == (2, True)


@pytest.mark.parametrize("flag", ["--reasoning-effort=low", "--reasoning-budget-tokens=0"])
def test_raw_refuses_the_flags_of_a_chat_before_the_model_loads(cli, flag):
    result = cli("generate", "-m", "unread", "--raw", flag, "Hi")
    assert result.code == 2
    assert result.err == f"error: {flag.partition('=')[0]} is for a chat. Drop it or --raw.\n"
