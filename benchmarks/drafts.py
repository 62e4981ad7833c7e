"""Speed on work whose replies can be guessed. Only writing is timed, from the first token on."""

import itertools
import json
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.peers import Setup
from benchmarks.rounds import compared, in_turns

from support import schema, user
from support.servers import CHAT

NGRAMS = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 7"
NO_THOUGHT = {"chat_template_kwargs": {"enable_thinking": False}}
PARAGRAPHS = (
    "The comittee met on Tuesday to discuss the new footbridge over the canal. Residents had "
    "complained for years that the old one was to narrow for prams, and several of them came to "
    "speak. The engineer explained that work could begin in March if the money were found, but "
    "she warned that the towpath would have to close for atleast six weeks.",
    "My grandfather kept bees for fourty years at the bottom of his orchard. Each spring he opened "
    "the hives without gloves, talking to the bees as if they was old neighbours. He sold the "
    "honey from a table by the gate, and in all that time nobody ever took a jar without leaving "
    "there coins in the tin.",
    "Before you install the update, make a copy of you're settings and close every open project. "
    "The installer will restart the computer twice, which is normal. If the progress bar does not "
    "move for ten minutes, do not switch of the power; instead, press the escape key and follow "
    "the instructions that appear on the screen.",
)
MESSAGES = (
    "Hello, this is Marta Lindqvist from Gothenburg. Order A-20931 was two walnut bookshelves for "
    "348 euros, and one came with a cracked side. Please replace it; there is no hurry.",
    "Urgent! I'm Tom Okafor in Leeds, order B-77140. The three desk lamps (126 euros) never "
    "arrived and our office opens on Monday. I want a refund.",
    "Good morning. Priya Raman here, writing from Porto about order C-5518: four linen curtains at "
    "210 euros in all. They are the wrong colour, so I'd like them replaced some time.",
)
FIELDS = {name: {"type": "string"} for name in ("customer_name", "city", "order_number", "product")}
FIELDS |= {"quantity": {"type": "integer"}, "total_price": {"type": "number"}}
FIELDS |= {
    "requested_action": {"enum": ["refund", "replacement"]},
    "is_urgent": {"type": "boolean"},
}
ORDER = {"type": "object", "properties": FIELDS, "required": [*FIELDS]}
ORDER |= {"additionalProperties": False}


def replying(server: Any, prompts: Iterator[str], **fields: object) -> float:
    """Characters a second, since two servers may spell one reply in different tokens."""
    body = {"messages": user(next(prompts)), "temperature": 0, "max_tokens": 160, "stream": True}
    arrivals = []
    with server.stream("POST", CHAT, json=body | NO_THOUGHT | fields, timeout=600) as response:
        for line in response.raise_for_status().iter_lines():
            choices = json.loads(line[5:])["choices"] if line.startswith("data: {") else []
            if text := choices and choices[0]["delta"].get("content"):
                arrivals.append((time.perf_counter(), len(text)))
    return sum(length for _, length in arrivals[1:]) / (arrivals[-1][0] - arrivals[0][0])


def proofreading(setup: Setup) -> None:
    prompts = [f"Correct the mistakes. Give only the corrected text.\n\n{p}" for p in PARAGRAPHS]
    with (
        setup.ours(model=setup.big_model) as ours,
        setup.native(model=setup.big_model) as plain,
        setup.native(*NGRAMS.split(), model=setup.big_model) as drafting,
    ):
        rivals = (partial(replying, s, itertools.cycle(prompts)) for s in (ours, plain, drafting))
        speeds, *baselines = in_turns(setup.rounds, *rivals)
    for name, baseline in zip(("plain", "with n-gram drafts"), baselines, strict=True):
        compared(f"Proofreading, against llama-server {name}", "chars/s", speeds, baseline)


def extraction(setup: Setup) -> None:
    prompts = [f"Extract the order from this message as JSON.\n\n{text}" for text in MESSAGES]
    with setup.ours(model=setup.big_model) as ours, setup.native(model=setup.big_model) as theirs:
        rivals = (
            partial(replying, server, itertools.cycle(prompts), response_format=schema(ORDER))
            for server in (ours, theirs)
        )
        compared("Extracting JSON under a schema", "chars/s", *in_turns(setup.rounds, *rivals))
