"""Every pair of controls, together, on a real model. Each must keep its own promise."""

import re
from itertools import combinations
from string import ascii_lowercase

import pytest

from logitsmith import Rules

from support import FRANCE, SMOL
from support.sources import real_vocabulary

pytestmark = pytest.mark.slow

THE, IS = 504, 314


def no_article(logits, generated):
    logits[THE] = -1e4


def rules(**rule):
    return {"rules": [rule]}


def never(pattern):
    return lambda reply, _: not re.search(pattern, reply.text)


def stops(reply, options):
    """Stop strings count only after the first `min_tokens` tokens."""
    pieces = real_vocabulary(SMOL).join(reply.token_ids[: options.get("min_tokens", 0)])
    return not re.search("[li.]", reply.text[len(pieces.decode()) :])


def runs_on(reply, options):
    return "stop" in options or reply.finish_reason == "length"


def has_logprobs(reply, _):
    return reply.logprobs is not None and [each.id for each in reply.logprobs] == reply.token_ids


CONTROLS = {
    "token ban": ({"logit_bias": {" is": False}}, lambda reply, _: IS not in reply.token_ids),
    "word": ({"bad_words": ["Paris", "France"]}, never(r"(?i)\b(paris|france)\b")),
    "substring": ({"banned_strings": ["apit"]}, never("(?i)apit")),
    "regex": (rules(action="ban", regex=[r"of\s+\w"]), never(r"of\s+\w")),
    "character": (rules(action="ban", chars="h"), never("h")),
    "allow-list": (rules(action="only", chars=f"{ascii_lowercase} ."), never("[^a-z .]")),
    "soft": (rules(action="add", value=-60, words=["the"]), never(r"(?i)\bthe\b")),
    "boost": (
        rules(action="add", value=100, words=["zebra"]),
        lambda reply, _: "ze" in reply.text.lower(),
    ),
    "grammar": ({"grammar": "root ::= [A-Za-z ]{9,}"}, never("[^A-Za-z ]")),
    "stop": ({"stop": ["l", "i", "."]}, stops),
    "min_tokens": ({"min_tokens": 9}, lambda reply, _: len(reply.token_ids) >= 9),
    "ignore_eos": ({"ignore_eos": True}, runs_on),
    "logprobs": ({"logprobs": 2, "logprobs_mode": "rules"}, has_logprobs),
    "processor": ({"processors": [no_article]}, lambda reply, _: THE not in reply.token_ids),
}
# Samplers promise nothing that one reply could show. They must leave the other promise whole.
SAMPLERS = {
    "truncation": {"top_k": 20, "top_p": 0.9, "min_p": 0.05, "top_n_sigma": 3},
    "shape": {"typical_p": 0.9, "tfs_z": 0.95, "xtc_probability": 0.5, "dynatemp_range": 0.4},
    "history": {"repeat_penalty": 1.2, "presence_penalty": 0.5, "dry_multiplier": 0.8},
    "mirostat": {"mirostat": 2},
    "greedy": {"temperature": 0},
}
BASE = {"max_tokens": 10, "seed": 5, "temperature": 0.5}


@pytest.mark.parametrize("name", CONTROLS)
def test_each_check_fails_without_its_control(model, name):
    assert not CONTROLS[name][1](model.chat(FRANCE, **BASE), BASE)


@pytest.mark.parametrize("pair", list(combinations([*CONTROLS, *SAMPLERS], 2)), ids="-".join)
def test_pair(model, pair):
    one, other = (SAMPLERS.get(name) or CONTROLS[name][0] for name in pair)
    listed = Rules(one.get("rules", []) + other.get("rules", []))
    options = {**BASE, **one, **other, "rules": listed}
    stream = model.stream_chat(FRANCE, **options)
    assert "".join(stream) == stream.reply.text
    assert stream.reply.finish_reason != "content_filter"
    for name in CONTROLS.keys() & pair:
        assert CONTROLS[name][1](stream.reply, options), (name, stream.reply)
