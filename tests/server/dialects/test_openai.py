"""The real server, driven by the official client."""

import asyncio
import math

import openai
import pytest

from support import FRANCE, PARIS, SMOL, user
from support.servers import CHAT, COMPLETE

# The client has deprecated /v1/completions.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

GREEDY = {"model": "any", "temperature": 0, "max_tokens": 8}


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as opened:
        yield opened


def test_digits_by_their_text_on_both_routes(client):
    digits = {
        "logit_bias": dict.fromkeys("0123456789", 100),
        "extra_body": {"logit_bias_type": "tokens"},
    }
    options = {"model": "any", "max_tokens": 1, **digits}
    chat = client.chat.completions.create(messages=user("What is the result of 3+5?"), **options)
    completion = client.completions.create(prompt="3+5=", **options)
    assert {chat.choices[0].message.content, completion.choices[0].text} <= set("0123456789")


def test_a_chat_has_the_same_tokens_as_in_python(client, model):
    parts = [{"type": "text", "text": FRANCE}]
    options = {"seed": 0, "n": 2, "top_p": 0.9, "logprobs": True}
    reply = client.chat.completions.create(
        model="x", messages=user(parts), max_completion_tokens=10, **options
    )
    direct = model.chat(FRANCE, max_tokens=10, **options)
    assert reply.model == SMOL == client.models.list().data[0].id
    assert client.models.retrieve(SMOL).id == client.models.retrieve("any").id == SMOL
    for choice, expected in zip(reply.choices, direct, strict=True):
        assert [bytes(t.bytes) for t in choice.logprobs.content] == [
            t.bytes for t in expected.logprobs
        ]
        assert (choice.message.content, choice.finish_reason) == (
            expected.text,
            expected.finish_reason,
        )
    assert reply.usage.completion_tokens == sum(len(r.token_ids) for r in direct)
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens


def test_a_stream_under_a_ban_joins_to_the_whole_reply(client):
    request = {
        "messages": user(FRANCE),
        "extra_body": {"bad_words": ["Paris"]},
        "logprobs": True,
        **GREEDY,
    }
    whole = client.chat.completions.create(**request)
    *chunks, last = client.chat.completions.create(
        stream=True, stream_options={"include_usage": True}, **request
    )
    assert chunks[0].choices[0].delta.role == "assistant"
    assert (
        "".join(c.choices[0].delta.content or "" for c in chunks)
        == whole.choices[0].message.content
    )
    for choice in (chunk.choices[0] for chunk in chunks[1:-1]):
        assert "".join(entry.token for entry in choice.logprobs.content) == choice.delta.content
    assert chunks[-1].logitsmith == whole.logitsmith
    assert whole.logitsmith["rewinds"]
    assert (last.choices, last.usage.completion_tokens) == ([], 8)


def test_the_async_client_streams_many_at_once(server):
    async def ask(client, word):
        request = {"messages": user(FRANCE), "extra_body": {"bad_words": [word]}, **GREEDY}
        stream = await client.chat.completions.create(stream=True, **request)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])

    async def run(words):
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
            return await asyncio.gather(*(ask(client, word) for word in words))

    words = ["Paris", "capital", "France", "is", "of", "zebra"]
    texts = asyncio.run(run(words))
    assert all(word not in text.split() for word, text in zip(words, texts, strict=True))
    assert texts[-1] == "The capital of France is Paris."


def test_prompts_as_strings_lists_and_ids(client, server):
    ids = server.ok("/tokenize", content="The capital of France is")["tokens"]
    assert server.ok("/detokenize", tokens=ids) == {"content": "The capital of France is"}
    single = client.completions.create(prompt="The capital of France is", **GREEDY).choices[0].text
    assert client.completions.create(prompt=ids, **GREEDY).choices[0].text == single
    for prompts in (["One, two,", "The capital of France is"], [[100], ids]):
        choices = client.completions.create(prompt=prompts, n=2, **GREEDY).choices
        assert [c.index for c in choices] == [0, 1, 2, 3]
        assert [c.text == single for c in choices] == [False, False, True, True]


def test_echo_scores_the_prompt(client):
    (choice,) = client.completions.create(
        prompt="Café au lait", echo=True, logprobs=2, **GREEDY
    ).choices
    scores = choice.logprobs
    assert choice.text.startswith("Café au lait")
    assert (scores.token_logprobs[0], scores.top_logprobs[0]) == (None, None)
    for token, offset, top in list(
        zip(scores.tokens, scores.text_offset, scores.top_logprobs, strict=True)
    )[1:]:
        assert choice.text[offset:].startswith(token)
        assert token in top


def test_split_characters_and_stops_are_the_same_streamed_or_not(client):
    request = {"prompt": "🦊 猫 🦊 猫 🦊 猫 🦊", "logprobs": 0, **GREEDY, "max_tokens": 14}
    for stop in (None, " 猫"):
        (whole,) = client.completions.create(stop=stop, **request).choices
        chunks = client.completions.create(stop=stop, stream=True, **request)
        assert "".join(chunk.choices[0].text for chunk in chunks) == whole.text
        assert "\ufffd" not in whole.text
        assert ("猫" in whole.text) == (stop is None)


def test_logprobs_after_the_rules(server):
    def chance(**fields):
        body = {"prompt": "The capital of France is", "logprobs": 5, "max_tokens": 1, **fields}
        return math.exp(
            server.ok(COMPLETE, **body)["choices"][0]["logprobs"]["top_logprobs"][0][" Paris"]
        )

    raw, ruled = (chance(logit_bias={PARIS: 0.5}, logprobs_mode=mode) for mode in ("raw", "rules"))
    assert raw == pytest.approx(chance(), rel=0.01)
    assert ruled / (1 - ruled) == pytest.approx(raw / (1 - raw) * math.exp(0.5), rel=0.02)


def test_structured_output_through_parse(client):
    from typing import Literal

    from pydantic import BaseModel

    class Answer(BaseModel):
        city: Literal["Paris", "Lyon"]

    reply = client.chat.completions.parse(
        model="any",
        messages=user(FRANCE),
        response_format=Answer,
        extra_body={"bad_words": ["paris"]},
    )
    assert reply.choices[0].message.parsed == Answer(city="Lyon")


def test_an_error_reaches_the_client_with_its_field(client):
    with pytest.raises(openai.BadRequestError) as refused:
        client.chat.completions.create(
            messages=user("Hi"), logit_bias={"99999": 1}, stream=True, **GREEDY
        )
    assert (refused.value.param, refused.value.code) == ("logit_bias", "token_out_of_range")


def test_choose_and_explain(server):
    decision = server.ok("/v1/choose", prompt="The capital of France is", options=["Lyon", "Paris"])
    assert decision["choice"] == "Paris"
    assert sum(decision["probabilities"].values()) == pytest.approx(1)
    assert 0 < decision["coverage"] < 1
    (explained,) = server.ok("/v1/rules/explain", messages=user("Hi"), bad_words=["paris"])["rules"]
    assert PARIS in [token["id"] for token in explained["tokens"]]


def test_a_second_request_finds_its_prefix_cached(server):
    for ending in "ab":
        usage = server.ok(CHAT, messages=user("Lorem ipsum. " * 30 + ending), max_tokens=1)["usage"]
    assert usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"] < 10
