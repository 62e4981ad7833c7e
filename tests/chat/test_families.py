"""Every maker's template in llama.cpp's archive, as the oracle for its own reply format."""

import json
import os
import random
import re
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest

from logitsmith import RequestError
from logitsmith.chat.capabilities import TemplateCapabilities
from logitsmith.chat.template import ChatTemplate
from logitsmith.formats.families import GENERIC

from support import codes, tool, user
from support.scripted import answering, toy_vocabulary
from support.sources import chat_template, llama_source

NAMES = sorted(path.stem for path in (llama_source() / "models" / "templates").glob("*.jinja"))
MANUAL = Path(__file__).parents[2] / "docs/replies/families.md"
QUESTION, THOUGHT, TEXT = "Plan my trip.", "Hm, a < b.\nSo I ask.", "Let me look: 好."
PLACE = {
    "type": "object",
    "properties": {
        "lat": {"type": "number"},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
}
PLACE_VALUE = {"lat": -1.5, "tags": ["a]", "<b>"]}  # some templates print it as Python
TOOLS = [
    tool("get", city={"type": "string"}, days={"type": "integer"}, exact={"type": "boolean"}),
    tool("get_map", note={"type": "string"}, place=PLACE, zip={"type": "string"}),
]
CALLS = [
    ("get", {"city": "São Paulo", "days": 3, "exact": True}),
    (
        "get_map",
        {
            "note": 'It says </think> and <tool_call>,\nthen "}" and \\ too.',
            "place": PLACE_VALUE,
            "zip": "01234",
        },
    ),
]
REQUEST = {"tools": TOOLS, "reasoning_effort": "high", "max_tokens": 999, "temperature": 0}
CONTROL = re.compile(
    r"<[|｜][^<>]+>|<\w+\|>|<seed:eos>|</assistant>|<SPECIAL_12>|<sep>|\[/?[A-Z_]{4,}\]"
)
TAG = re.compile(r"</?(?:think|tool_call)>")


class Sample(NamedTuple):
    """A reply as a template writes it, and what is in it."""

    text: str
    reasoning: str
    answer: str
    calls: list


@cache
def capabilities_of(name):
    vocabulary = toy_vocabulary(template=chat_template(name))
    template = ChatTemplate(vocabulary)
    return template, TemplateCapabilities(template, vocabulary)


def is_usable(name):
    with suppress(RequestError):
        return QUESTION in capabilities_of(name)[0].render(user(QUESTION))
    return False


USABLE = [name for name in NAMES if is_usable(name)]
ONE_OF_EACH = [
    "Qwen-Qwen3-0.6B",
    "Qwen3.5-4B",
    "meta-llama-Llama-3.1-8B-Instruct",
    "mistralai-Ministral-3-14B-Reasoning-2512",
    "google-gemma-4-31B-it",
    "openai-gpt-oss-120b",
    "GLM-4.6",
    "deepseek-ai-DeepSeek-V3.1",
    "HuggingFaceTB-SmolLM3-3B",
]


def sample(name):
    """Has the template write a turn, and cuts off what the prompt has of it already."""
    template, capabilities = capabilities_of(name)
    with answering(chat_template(name), "") as model:
        model.chat(QUESTION, **REQUEST)
        opened = model.prompt().rpartition(QUESTION)[2]
    native, turn = capabilities.calls, {"role": "assistant", "content": TEXT}
    calls = CALLS if not native or native.several else CALLS[1:]
    if native:
        functions = ({"name": name, "arguments": arguments} for name, arguments in calls)
        made = [{"id": f"abcdefgh{n}", "function": f} for n, f in enumerate(functions)]
        turn = native.message(turn | {"tool_calls": [m | {"type": "function"} for m in made]})
    thought = {"reasoning_content": THOUGHT} if capabilities.thought else {}
    variables = {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}
    settings = {"opens_turn": False, "tools": TOOLS if native else (), "variables": variables}
    whole = template.render([*user(QUESTION), turn | thought], **settings)
    if native and THOUGHT not in whole:  # some take text or a thought beside a call, but not both
        other = template.render([*user(QUESTION), turn | thought | {"content": ""}], **settings)
        whole = other if THOUGHT in other or "<SPECIAL_11>" in other else whole
    whole = whole.rpartition(QUESTION)[2].replace(repr(PLACE_VALUE), json.dumps(PLACE_VALUE))
    opens = capabilities.thought.opens.strip() if capabilities.thought else "\0"
    in_thought = opened.rstrip().endswith(opens)
    opened = opened.rpartition(opens)[0] if in_thought else opened
    text = whole[len(os.path.commonprefix([opened, whole])) :]  # noqa: RUF071
    if not native:
        written = GENERIC.write((name, json.dumps(arguments)) for name, arguments in calls)
        text = f"{text.partition(TEXT)[0] if THOUGHT in text else ''}{TEXT}\n{written}"
    if in_thought:  # where the history has none, the model still has to end it
        text = text.removeprefix("<think></think>").removeprefix(opens)
        text = text if THOUGHT in text else THOUGHT + capabilities.thought.closes + text
    has_text = -1 < text.find(TEXT) < text.find("get")
    return Sample(text, THOUGHT if THOUGHT in text else "", TEXT if has_text else "", calls)


def in_random_pieces(text, rng, odds):
    """Splits a text anywhere but inside a tag that is a token, and returns those tokens too."""
    as_tokens = CONTROL if rng.random() < 0.5 else re.compile(f"{CONTROL.pattern}|{TAG.pattern}")
    pieces = []
    for number, part in enumerate(re.split(f"({as_tokens.pattern})", text)):
        data = part.encode()
        cuts = [] if number % 2 else [at for at in range(len(data)) if rng.random() < odds]
        pieces += [data[a:b] for a, b in pairwise([0, *cuts, len(data)]) if a < b]
    return pieces, CONTROL.findall(text)


@contextmanager
def saying(name, text, seed, odds=0.3):
    pieces, controls = in_random_pieces(text, random.Random(seed), odds)
    with answering(chat_template(name), pieces, controls=controls) as model:
        yield model


def parsed(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.tool_calls]


@pytest.mark.slow
@pytest.mark.parametrize("name", USABLE)
def test_a_reply_as_its_template_writes_it_is_read_back(name):
    said = sample(name)
    for seed in range(3):
        with saying(name, said.text, seed) as model:
            stream = model.stream_chat(QUESTION, **REQUEST)
            parts = list(stream.parts())
        reply = stream.reply
        assert (reply.reasoning, reply.text.strip(), parsed(reply)) == said[1:], (
            seed,
            said.text,
            reply,
        )
        assert (reply.finish_reason, reply.warnings) == ("tool_calls", [])
        for part, whole in (("reasoning", reply.reasoning), ("answer", reply.text)):
            assert "".join(text for of, text in parts if of == part) == whole


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_reply_that_is_cut_anywhere_has_only_whole_calls(name):
    said, counts = sample(name), set()
    with saying(name, said.text, 0, odds=0.12) as model:  # the work is quadratic in tokens
        whole = model.chat(QUESTION, **REQUEST)
        model._backend._prompts.encode = with_room(model._backend._prompts, 999)
        for cut in range(whole.completion_tokens + 1):
            reply = model.chat(QUESTION, **REQUEST | {"max_tokens": cut})
            assert (reply.finish_reason, reply.completion_tokens) == ("length", cut)
            assert parsed(reply) == said.calls[: len(reply.tool_calls)]
            assert said.reasoning.startswith(reply.reasoning)
            assert not reply.tool_calls or reply.text.strip() == said.answer
            counts.add((len(reply.tool_calls), codes(reply) == ["tool_call_cut"]))
    assert {(0, True), (len(said.calls) - 1, True), (len(said.calls), False)} <= counts


def with_room(prompts, tokens):
    """Returns an `encode` that plans the thought as for a longer reply, so that it is cut."""
    return lambda given, max_tokens, **rest: type(prompts).encode(prompts, given, tokens, **rest)


@pytest.mark.parametrize("name", USABLE)
def test_every_template_shows_the_model_a_whole_tool_loop(name):
    calls = [
        {"id": f"c{n}", "function": {"name": "get", "arguments": json.dumps({"city": f"City{n}"})}}
        for n in (1, 2)
    ]
    messages = [
        {"role": "system", "content": "Rule1"},
        *user(QUESTION),
        {"role": "assistant", "content": None, "reasoning": "Why", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": f"c{n}", "content": f"Result{n}"} for n in (1, 2)),
        {"role": "assistant", "content": "Answer1"},
        {"role": "system", "content": "Rule2"},
        *user("Question2"),
    ]
    with answering(chat_template(name), "") as model:
        model.chat(messages, tools=TOOLS, max_tokens=0)
    wanted = [
        "Rule1",
        "City1",
        "City2",
        "Result1",
        "Result2",
        "Answer1",
        "Rule2",
        "Question2",
        "get_map",
    ]
    assert [text for text in wanted if text not in model.prompt()] == []


@pytest.mark.parametrize(
    "name", [name for name in USABLE if capabilities_of(name)[1].marked_thought]
)
def test_with_thinking_off_the_first_token_is_the_answers(name):
    thought = capabilities_of(name)[1].thought
    with answering(chat_template(name), "7", words=[thought.opens]) as model:
        reply = model.chat(QUESTION, max_tokens=1, temperature=0)
    assert (reply.text, reply.reasoning) == ("7", "")
    assert model.prompt().rstrip().endswith((thought.closes.strip(), *thought.answers))


def test_the_manual_names_the_templates_that_get_the_generic_format():
    text = " ".join(MANUAL.read_text(encoding="utf-8").split())
    generic = [name for name in USABLE if not capabilities_of(name)[1].calls]
    assert f"{len(USABLE) - len(generic)} of the {len(NAMES)} templates" in text
    assert {name for name in NAMES if f"`{name}`" in text} == {*NAMES} - {*USABLE} | {*generic}
