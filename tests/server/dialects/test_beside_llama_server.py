"""The same requests to llama.cpp's own server and to ours, on one GGUF, compared field by field."""

import pytest

from support import FRANCE, PARIS, user
from support.servers import LLAMA_SERVER, foreign_server, serving
from support.sources import official_gguf

pytestmark = [
    pytest.mark.torch,  # for the converter that makes the GGUF
    pytest.mark.skipif(not LLAMA_SERVER, reason="llama-server is not on PATH or in LLAMA_SERVER"),
]

ROUTE = "/completion"
GREEDY = {"prompt": "The capital of France is", "temperature": 0, "n_predict": 6}
# What differs from run to run, or names the server's own things.
ANY_VALUE = ("timings", "id_slot", "model", "tokens_cached", "generation_settings")
SETTINGS = {
    "seed": 7,
    "temperature": 0.5,
    "dynatemp_range": 0.25,
    "dynatemp_exponent": 2,
    "top_k": 30,
    "top_p": 0.75,
    "min_p": 0.125,
    "top_n_sigma": 3,
    "typical_p": 0.875,
    "xtc_probability": 0.5,
    "xtc_threshold": 0.25,
    "repeat_last_n": 32,
    "repeat_penalty": 1.25,
    "presence_penalty": 0.5,
    "frequency_penalty": 0.25,
    "dry_multiplier": 0.5,
    "dry_base": 2,
    "dry_allowed_length": 3,
    "dry_penalty_last_n": 16,
    "dry_sequence_breakers": ["\n"],
    "mirostat_tau": 4,
    "mirostat_eta": 0.25,
    "stop": ["zzz"],
    "ignore_eos": True,
    "n_probs": 2,
    "min_keep": 2,
    "timings_per_token": True,
    "samplers": ["penalties", "dry", "top_k", "typ_p", "temperature"],
}


@pytest.fixture(scope="module")
def both():
    model = official_gguf()
    with (
        serving("--model", model, "--context", 512, "--parallel", 2) as ours,
        foreign_server(LLAMA_SERVER, "-m", model, "-c", 1024, "-np", 2, "-t", 1) as theirs,
    ):
        yield ours, theirs


def assert_same(ours, theirs, path="", *, values=True):
    """Ours has each of their fields, with its type and nearly its value. It may have more."""
    if isinstance(theirs, dict):
        assert theirs.keys() <= ours.keys(), path
        for key in theirs.keys() - {"generation_settings"}:
            is_compared = values and key not in ANY_VALUE
            assert_same(ours[key], theirs[key], f"{path}/{key}", values=is_compared)
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), path
        for at, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{path}/{at}", values=values)
    else:
        assert type(ours) is type(theirs), path
        assert not values or ours == pytest.approx(theirs, abs=0.05), path


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"return_tokens": True, "n_probs": 2},
        {"logit_bias": [[PARIS, False], [260, -5]]},
        {"prompt": [504, 3575, 282], "n_predict": 2},
        {"prompt": ["Once upon a", "One, two,"], "n_predict": 2},
        {"n_cmpl": 2},
        {"prompt": "Roses are red,\nViolets are blue,\n", "n_predict": 12},
        {"grammar": 'root ::= " Lyon, of course, and no other city at all"', "n_predict": 1},
        {"response_fields": ["content", "generation_settings/n_predict"]},
    ],
    ids=lambda fields: "-".join(fields) or "plain",
)
def test_whole_replies(both, fields):
    assert_same(*(server.ok(ROUTE, **GREEDY | fields) for server in both))


@pytest.mark.parametrize("fields", [{}, {"n_probs": 2}, {"timings_per_token": True}])
def test_streams(both, fields):
    assert_same(*(server.events(ROUTE, **GREEDY | fields) for server in both))


@pytest.mark.parametrize("fields", [{}, {"stop": [" is"]}], ids=["eos", "word"])
def test_an_ending_is_the_same_but_its_token_is_not_counted(both, fields):
    prompt = both[1].ok("/apply-template", messages=user(FRANCE))["prompt"]
    body = GREEDY | {"prompt": prompt, "n_predict": 30} | fields
    ours, theirs = (server.ok(ROUTE, **body) for server in both)
    assert_same(ours, theirs | {"tokens_predicted": theirs["tokens_predicted"] - 1})


def test_the_settings_are_repeated_alike(both):
    ours, theirs = (s.ok(ROUTE, **GREEDY | SETTINGS)["generation_settings"] for s in both)
    shared = ours.keys() & theirs.keys()
    assert shared >= {*SETTINGS, "n_predict", "n_keep", "lora", "grammar", "post_sampling_probs"}
    for name in shared - {"adaptive_decay"}:  # 0.9 in float32
        assert ours[name] == theirs[name], name


def test_props(both):
    ours, theirs = (server.get("/props").json() for server in both)
    for name in ("total_slots", "chat_template", "bos_token", "eos_token", "is_sleeping"):
        assert ours[name] == theirs[name], name
    assert {type(ours[name]) is type(theirs[name]) for name in ours} == {True}
    assert_same(ours["modalities"], theirs["modalities"])
    assert [p["default_generation_settings"]["n_ctx"] for p in (ours, theirs)] == [512, 512]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/apply-template", {"messages": user(FRANCE)}),
        (
            "/apply-template",
            {"messages": [{"role": "system", "content": "Be brief."}, *user("Hi")]},
        ),
        ("/tokenize", {"content": " naïve 🦊<|im_end|>\n", "with_pieces": True, "model": "m"}),
        ("/tokenize", {"content": ""}),
        ("/detokenize", {"tokens": [PARIS, 2]}),
    ],
)
def test_the_other_routes(both, path, body):
    assert_same(*(server.ok(path, **body) for server in both))
