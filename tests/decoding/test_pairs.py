"""Every pair of controls, together, on a real model. Each must keep its own promise."""

import re
from itertools import combinations

import pytest

from logitsmith import Rules

from support import FRANCE


def no_article(logits, generated):
    logits[504] = -1e4  # "The"


def rules(**rule):
    return {"rules": [rule]}


def never(pattern):
    return lambda reply: not re.search(pattern, reply.text)


def has_logprobs(reply):
    return [logprob.id for logprob in reply.logprobs] == reply.token_ids


# Samplers promise nothing that one reply could show; they must leave the other promise whole.
SAMPLERS = {
    "truncation": {"top_k": 20, "top_p": 0.9, "min_p": 0.05, "top_n_sigma": 3},
    "shape": {"typical_p": 0.9, "tfs_z": 0.95, "xtc_probability": 0.5, "dynatemp_range": 0.4},
    "history": {"repeat_penalty": 1.2, "presence_penalty": 0.5, "dry_multiplier": 0.8},
    "mirostat": {"mirostat": 2},
    "greedy": {"temperature": 0},
}
CONTROLS = {
    "token ban": ({"logit_bias": {" is": False}}, lambda reply: 314 not in reply.token_ids),
    "word": ({"bad_words": ["Paris", "France"]}, never(r"(?i)\b(paris|france)\b")),
    "substring": ({"banned_strings": ["apit"]}, never("(?i)apit")),
    "regex": (rules(action="ban", regex=[r"of\s+\w"]), never(r"of\s+\w")),
    "character": (rules(action="ban", chars="h"), never("h")),
    "allow-list": (rules(action="only", classes=["ascii"]), lambda reply: reply.text.isascii()),
    "soft": (rules(action="add", value=-60, words=["the"]), never(r"(?i)\bthe\b")),
    "boost": (
        rules(action="add", value=100, words=["zebra"]),
        lambda reply: "ze" in reply.text.lower(),
    ),
    "grammar": ({"grammar": "root ::= [A-Za-z ]{9,60}"}, never("[^A-Za-z ]")),
    "stop": (
        {"stop": ["s Pa", "."]},
        lambda reply: "." not in reply.text or len(reply.token_ids) >= 7,
    ),
    "min_tokens": ({"min_tokens": 7}, lambda reply: len(reply.token_ids) >= 7),
    "ignore_eos": ({"ignore_eos": True}, lambda reply: len(reply.token_ids) > 2),
    "logprobs": ({"logprobs": 2, "logprobs_mode": "rules"}, has_logprobs),
    "processor": ({"processors": [no_article]}, lambda reply: 504 not in reply.token_ids),
    **{name: (options, lambda reply: reply.token_ids) for name, options in SAMPLERS.items()},
}


@pytest.mark.parametrize(("first", "second"), list(combinations(CONTROLS, 2)))
def test_pair(model, first, second):
    (one, one_holds), (other, other_holds) = CONTROLS[first], CONTROLS[second]
    listed = Rules(one.get("rules", []) + other.get("rules", []))
    options = {"max_tokens": 8, "seed": 3, **one, **other, "rules": listed}
    stream = model.stream_chat(FRANCE, **options)
    assert "".join(stream) == stream.reply.text
    assert stream.reply.finish_reason != "content_filter"
    assert one_holds(stream.reply), stream.reply
    assert other_holds(stream.reply), stream.reply
