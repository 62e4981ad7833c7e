"""Every maker's template in llama.cpp's archive, as the oracle for its own reply format."""

import json
import os
import random
import re
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest

from logitsmith import RequestError
from logitsmith.chat.families import GENERIC
from logitsmith.chat.habits import Habits
from logitsmith.chat.template import ChatTemplate

from support import codes, tool, user
from support.scripted import answering, toy_vocabulary
from support.sources import chat_template, llama_source

NAMES = sorted(path.stem for path in (llama_source() / "models" / "templates").glob("*.jinja"))
MANUAL = Path(__file__).parents[2] / "docs" / "reasoning-and-tools.md"
QUESTION, THOUGHT, TEXT = "Plan my trip.", "Hm, a < b.\nSo I ask.", "Let me look: 好."
PLACE = {
    "type": "object",
    "properties": {
        "lat": {"type": "number"},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
}
TOOLS = [
    tool("get", city={"type": "string"}, days={"type": "integer"}, exact={"type": "boolean"}),
    tool("get_map", place=PLACE, note={"type": "string"}, zip={"type": "string"}),
]
CALLS = [
    ("get", {"city": "São Paulo", "days": 3, "exact": True}),
    (
        "get_map",
        {
            "note": 'It says </think> and <tool_call>,\nthen "}" and \\ too.',
            "place": {"lat": -1.5, "tags": ["a]", "<b>"]},
            "zip": "01234",
        },
    ),
]
CONTROL = re.compile(r"<[|｜][^<>]+>|<\w+\|>|\[/?[A-Z_]{4,}\]")
TAG = re.compile(r"</?(?:think|tool_call)>")


class Sample(NamedTuple):
    """A reply as a template writes it, and what is in it."""

    text: str
    reasoning: str
    answer: str
    calls: list


def habits_of(name):
    vocabulary = toy_vocabulary(template=chat_template(name))
    template = ChatTemplate(vocabulary)
    return template, Habits(template, vocabulary)


def is_usable(name):
    with suppress(RequestError):
        return QUESTION in habits_of(name)[0].render(user(QUESTION))
    return False


USABLE = [name for name in NAMES if is_usable(name)]


def sample(name):
    """Has the template write a turn, and cuts off what the prompt has of it already."""
    template, habits = habits_of(name)
    with answering(chat_template(name), "") as model:
        model.chat(QUESTION, tools=TOOLS, reasoning_effort="high", max_tokens=99)
        opened = model.prompt().rpartition(QUESTION)[2]
    native = habits.calls
    calls = CALLS if not native or native.several else CALLS[1:]
    turn = {"role": "assistant", "content": TEXT}
    if native:
        functions = [{"name": name, "arguments": arguments} for name, arguments in calls]
        made = [
            {"id": f"abcdefgh{n}", "type": "function", "function": f}
            for n, f in enumerate(functions)
        ]
        turn = native.message(turn | {"tool_calls": made})
    else:
        turn["content"] += "\n" + GENERIC.write((n, json.dumps(a)) for n, a in calls)
    thoughts = dict.fromkeys(["reasoning_content", "reasoning", "thinking"], THOUGHT)
    settings = {"opens_turn": False, "tools": TOOLS if native else ()}
    settings["variables"] = {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"}
    for attempt in (turn | thoughts, turn | thoughts | {"content": ""}, turn):
        with suppress(RequestError):
            whole = template.render([*user(QUESTION), attempt], **settings).rpartition(QUESTION)[2]
            break
    text = whole[len(os.path.commonprefix([opened, whole])) :]  # noqa: RUF071
    return text, whole, opened, calls
