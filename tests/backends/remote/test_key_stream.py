"""The upstream's key is cut from a stream, however the model's tokens cut it up."""

import json
import random
from itertools import pairwise

from logitsmith.backends.remote.upstream.key import UpstreamKey
from logitsmith.backends.remote.upstream.key_stream import KeyStream

KEY = "sk-sk-4f9Qx27LmZ"


def line(index, text):
    event = {"id": "has-an-s", "choices": [{"index": index, "delta": {"content": text}}]}
    return f"data: {json.dumps(event)}\r\n".encode()


def in_pieces(text, rng):
    cuts = sorted(rng.sample(range(len(text)), len(text) // 3))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def passed(lines):
    stream = KeyStream(KEY)
    return [sent for one in lines for sent in stream.cut([one])] + stream.finish()


def test_choices_that_take_turns_lose_the_key_and_nothing_else():
    rng = random.Random(1)
    for _ in range(200):
        texts = ["".join(rng.choices([KEY, "sk-", KEY[:-1], " so "], k=5)) for _ in range(2)]
        unsent = [in_pieces(text, rng) for text in texts]
        lines = []
        while any(unsent):
            index = rng.choice([number for number in (0, 1) if unsent[number]])
            lines.append(line(index, unsent[index].pop(0)))
        received = ["", ""]
        for sent in passed(lines):
            (choice,) = json.loads(sent.removeprefix(b"data: "))["choices"]
            received[choice["index"]] += choice["delta"]["content"]
        for text, got in zip(texts, received, strict=True):
            assert got.count("[key]") == text.count(KEY)
            assert len(got) - len(text.replace(KEY, "[key]")) in range(6 * text.count(KEY) + 1)


def test_other_lines_pass_at_once_and_byte_for_byte():
    stream = KeyStream(KEY)
    for one in [line(0, "Yes"), b"\r\n", b": ping\n", b"data: {broken\n", line(0, " task-")]:
        assert stream.cut([one]) == [one]


def test_a_text_that_ends_in_the_keys_beginning_does_not_hold_the_rest_for_ever():
    stream = KeyStream(KEY)
    lines = [line(0, KEY[:8]), *[line(1, "more")] * 300]
    assert stream.cut(lines) == lines


def test_a_whole_reply_loses_the_logprobs_that_spell_the_key():
    tokens = [{"token": KEY[:9]}, {"token": KEY[9:]}]
    reply = {"choices": [{"message": {"content": KEY}, "logprobs": {"content": tokens}}]}
    cut = UpstreamKey(KEY).cut_from(json.dumps(reply, indent=2).encode())
    assert json.loads(cut) == {"choices": [{"message": {"content": "[key]"}, "logprobs": None}]}
