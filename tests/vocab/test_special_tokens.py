"""Tokens that end a fill-in-the-middle, and those that a model must never write."""

import json

import gguf
import numpy as np
import pytest
from tokenizers import Tokenizer

from logitsmith import hub
from logitsmith.vocab import loading

from support import GPT2
from support.scripted import scripted_model

MIDDLE = ["<|fim_prefix|>", "<|fim_middle|>"]
ENDS = ["<|file_sep|>", "<|fim_pad|>", "<|repo_name|>"]


def as_gguf(folder, special, suppressed):
    writer = gguf.GGUFWriter(folder / "vocabulary.gguf", "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(["a", "b", "ab", "<|im_end|>", *special])
    writer.add_token_merges(["a b"])
    writer.add_token_types([1, 1, 1, 3] + [3] * len(special))
    writer.add_eos_token_id(3)
    writer.add_bos_token_id(3)
    writer.add_array("tokenizer.ggml.suppress_tokens", suppressed)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return loading.load(folder / "vocabulary.gguf")


def as_folder(folder, special, suppressed):
    tokenizer = Tokenizer.from_file(str(hub.locate(GPT2, weights=False) / "tokenizer.json"))
    tokenizer.add_tokens(special)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "generation_config.json").write_text(json.dumps({"suppress_tokens": suppressed}))
    return loading.load(folder)


def reply(vocabulary, *favourites):
    """The greedy reply of a model that likes these tokens, in this order, at every step."""
    logits = np.zeros(len(vocabulary), np.float32)
    logits[list(favourites)] = np.arange(len(favourites), 0, -1)
    with scripted_model(vocabulary, lambda _: logits) as model:
        return model.complete([1], temperature=0, max_tokens=2)


@pytest.mark.parametrize("make", [as_gguf, as_folder])
def test_a_fill_in_the_middle_ends(tmp_path, make):
    vocabulary = make(tmp_path, MIDDLE + ENDS, [2])
    for name in ENDS:
        assert reply(vocabulary, *vocabulary.ids_of(name.encode()), 0).finish_reason == "stop"
    assert reply(vocabulary, *vocabulary.ids_of(MIDDLE[0].encode()), 0).token_ids == [0, 0]


@pytest.mark.parametrize("make", [as_gguf, as_folder])
def test_without_its_other_tokens_those_names_end_nothing(tmp_path, make):
    assert len(make(tmp_path, ENDS, [2]).end_ids) == 1


@pytest.mark.parametrize("make", [as_gguf, as_folder])
def test_suppressed_tokens_are_never_written(tmp_path, make):
    assert reply(make(tmp_path, [], [2, 0, 10**6]), 2, 0, 1).token_ids == [1, 1]
