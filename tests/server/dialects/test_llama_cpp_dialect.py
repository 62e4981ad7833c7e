"""llama-server's own routes."""

import json
from dataclasses import replace

import pytest

from logitsmith.server.limits import Limits

from support import FRANCE, PARIS, tool, user
from support.scripted import answering, scripted_model, toy_vocabulary, wanting
from support.servers import CHAT, blocks_in, serving_model, without_vocabulary
from support.sources import chat_template, real_vocabulary

ROUTE = "/completion"
GREEDY = {"prompt": ">", "temperature": 0}


def texts(chunks):
    return [chunk["content"] for chunk in chunks]


def test_a_whole_reply_under_a_ban(toy, scripted):
    reply = toy.ok(ROUTE, **GREEDY, banned_strings=["cat"], return_tokens=True)
    assert (reply["content"], reply["stop"], reply["prompt"]) == ("a dog.", True, ">")
    assert scripted.vocabulary.decode(reply["tokens"]) == "a dog."
    assert (reply["tokens_evaluated"], reply["tokens_predicted"]) == (1, 3)
    matches = [{"rule": "banned_strings", "action": "ban", "part": "answer", "count": 1}]
    assert reply["logitsmith"] == {"warnings": [], "rewinds": 1, "matches": matches}


def test_a_stream_has_tokens_and_counts_and_ends_with_the_result(toy, scripted):
    response = toy.post(ROUTE, json=GREEDY | {"stream": True, "timings_per_token": True})
    *chunks, last = [json.loads(block[6:]) for block in blocks_in(response)]
    assert texts(chunks) == ["a", " cat", "."]
    assert [scripted.vocabulary.decode(chunk["tokens"]) for chunk in chunks] == texts(chunks)
    assert [(c["stop"], c["tokens_predicted"], c["timings"]["predicted_n"]) for c in chunks] == [
        (False, count, count) for count in (1, 2, 3)
    ]
    assert (last["stop"], last["content"], last["tokens_predicted"]) == (True, "", 3)


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({}, ("a cat.", "eos", "", False)),
        ({"n_predict": 2}, ("a cat", "limit", "", False)),
        ({"stop": ["dog", "at."]}, ("a c", "word", "at.", False)),
        ({"prompt": ">" * 255, "ignore_eos": True}, ("\0", "limit", "", True)),
    ],
)
def test_why_a_reply_ended(toy, fields, ending):
    reply = toy.ok(ROUTE, **GREEDY | fields)
    assert tuple(map(reply.get, ("content", "stop_type", "stopping_word", "truncated"))) == ending


def test_a_reply_has_no_limit_of_sixteen_tokens(toy):
    assert toy.ok(ROUTE, **GREEDY, min_tokens=20)["tokens_predicted"] >= 20


def test_several_choices_are_a_list_and_a_stream_numbers_them(toy):
    replies = toy.ok(ROUTE, prompt=[">", [97, 98]], n_cmpl=2, temperature=0)
    found = [(reply["index"], reply["prompt"], reply["tokens_evaluated"]) for reply in replies]
    assert found == [(0, ">", 1), (1, ">", 1), (2, "ab", 2), (3, "ab", 2)]
    chunks = toy.events(ROUTE, **GREEDY, n=2)
    for index in (0, 1):
        own = [chunk for chunk in chunks if chunk["index"] == index]
        assert ("".join(texts(own)), own[-2]["tokens_predicted"]) == ("a cat.", 3)


def test_text_that_was_held_back_still_comes_with_one_probability_a_chunk():
    pieces = [b"a", b" caf", b"\xc3", b"\xa9", b" now"]
    with wanting(pieces) as model, serving_model(model) as server:
        fields = GREEDY | {"n_probs": 2, "banned_strings": ["a café later"]}
        *chunks, _ = server.events(ROUTE, **fields)
        whole = server.ok(ROUTE, **fields)["completion_probabilities"]
    assert texts(chunks) == ["a", " caf", "", "é", " now"]
    assert [chunk["completion_probabilities"] for chunk in chunks] == [[entry] for entry in whole]
    assert [bytes(entry["bytes"]) for entry in whole] == pieces
    assert (whole[0]["content"], len(whole[0]["top_logprobs"])) == ("a", 2)


def test_response_fields_select_but_keep_the_warnings(toy):
    paths = ["content", "generation_settings/n_predict", "content/x", "none"]
    reply = toy.ok(ROUTE, **GREEDY, n_predict=1, response_fields=paths, colour=1)
    assert len(reply.pop("logitsmith")["warnings"]) == 1
    assert reply == {"content": "a", "generation_settings/n_predict": 1}


def test_a_control_that_we_lack_warns_only_when_it_asks_for_something(toy):
    def warned(**fields):
        return [w["param"] for w in toy.ok(ROUTE, **GREEDY, **fields)["logitsmith"]["warnings"]]

    idle = {"skew": 0, "cache_prompt": True, "api_type": "llamacpp", "lora": [], "n_indent": 0}
    assert warned(**idle, n_predict=2, num_predict=2, t_max_predict_ms=-1, nsigma=0) == []
    assert warned(skew=1) == ["skew"]
    assert warned(num_predict=2) == ["num_predict"]


@pytest.mark.parametrize(
    "fields",
    [
        {"lora": [{"id": 0, "scale": 1}]},
        {"post_sampling_probs": True},
        {"grammar_lazy": True},
        {"prompt": {"prompt_string": "a"}},
        {"baned_strings": ["a"]},
        {"response_fields": ["a"] * 65},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_refusals_name_the_field(toy, fields):
    assert toy.refusal(ROUTE, **GREEDY | fields, stream=True)["param"] in fields


def test_what_every_result_repeats_is_limited(scripted):
    with serving_model(scripted, limits=Limits(body_bytes=1000)) as server:
        server.ok(ROUTE, **GREEDY, stop=["x" * 400], n=2)
        assert server.refusal(ROUTE, **GREEDY, stop=["x" * 400], n=3)["code"] == "limit_exceeded"


def test_a_failure_ends_a_stream_with_an_error():
    with scripted_model(toy_vocabulary(), lambda _: float("nan")) as m, serving_model(m) as server:
        (event,) = server.events(ROUTE, **GREEDY)
    assert "not finite" in event["error"]["message"]


def test_it_needs_no_vocabulary_for_text(scripted, monkeypatch):
    with without_vocabulary(scripted, monkeypatch) as server:
        assert server.ok(ROUTE, prompt=[62], temperature=0)["content"] == "a cat."
        assert "".join(texts(server.events(ROUTE, **GREEDY, n_probs=1))) == "a cat."
        assert server.get("/props").is_success


def test_a_reply_without_ids_is_still_counted_and_says_that_it_has_none(toy):
    rules = [{"action": "halt", "words": ["a"], "value": "No."}]
    reply = toy.ok(ROUTE, **GREEDY, rules=rules, return_tokens=True)
    assert (reply["content"], reply["tokens"], reply["stop_type"]) == ("No.", [], "none")
    assert [warning["param"] for warning in reply["logitsmith"]["warnings"]] == ["return_tokens"]
    assert toy.events(ROUTE, **GREEDY, rules=rules)[0]["tokens_predicted"] == 1


def test_props(server, smol):
    props = server.get("/props", params={"model": "any"}).json()
    assert props["default_generation_settings"]["n_ctx"] == 1024
    assert props["default_generation_settings"]["params"]["temperature"] == 1
    assert (props["chat_template"], props["eos_token"]) == (smol.chat_template, "<|im_end|>")


def test_an_applied_template_is_the_chats_own_prompt():
    body = {"messages": user("Go"), "tools": [tool("send")], "reasoning_effort": "none"}
    with answering(chat_template("Qwen-Qwen3-0.6B"), "Ok") as model, serving_model(model) as server:
        server.ok(CHAT, **body)
        assert server.ok("/apply-template", **body, top_k=3)["prompt"] == model.prompt()
        assert "<end>" in server.ok("/apply-template", messages=user("<end>"))["prompt"]
        assert server.refusal("/apply-template", messages=[])["param"] == "messages"


def test_an_applied_template_has_no_bos_and_no_spaces_of_the_tokenizer():
    template = "<s>{% for m in messages %}{{ m.content }}</s>{% endfor %}A:"
    vocabulary = replace(real_vocabulary("llama-spm"), chat_template=template)
    with scripted_model(vocabulary, lambda _: 0) as model, serving_model(model) as server:
        prompt = server.ok("/apply-template", messages=user("Hi"))["prompt"]
        assert prompt == "Hi</s>A:"
        server.ok(CHAT, messages=user("Hi"), max_tokens=1)
        of_chat = [*model.prompt_ids]
        server.ok(ROUTE, prompt=prompt, n_predict=1)
        assert model.prompt_ids == of_chat


def test_a_real_model_under_each_kind_of_ban(server):
    def say(**fields):
        return server.ok(ROUTE, prompt=prompt, temperature=0, n_predict=10, **fields)["content"]

    prompt = server.ok("/apply-template", messages=user(FRANCE))["prompt"]
    assert "Paris" in say()
    assert "Paris" not in say(banned_strings=["paris"])
    assert " Paris" not in say(logit_bias=[[PARIS, False]], custom_token_bans=str(PARIS))
    assert say(json_schema={}).startswith("{")


def test_llama_cpps_random_seed_is_random(server):
    fields = {"prompt": "Once", "n_predict": 8, "temperature": 5, "seed": 2**32 - 1}
    assert server.ok(ROUTE, **fields)["content"] != server.ok(ROUTE, **fields)["content"]
