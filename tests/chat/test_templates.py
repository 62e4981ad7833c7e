from dataclasses import replace

import pytest

from logitsmith import RequestError
from logitsmith.api.messages import parse_messages
from logitsmith.backends.backend import Chat, Completion
from logitsmith.backends.local.prompts import PromptEncoder
from logitsmith.chat.template import ChatTemplate

from support import user
from support.scripted import toy_vocabulary
from support.sources import chat_template, real_vocabulary

REAL = [
    ("llama-bpe", "meta-llama-Llama-3.1-8B-Instruct", "<|eot_id|>"),
    ("qwen2", "Qwen-Qwen2.5-7B-Instruct", "<|im_end|>"),
    ("gemma-4", "google-gemma-4-31B-it", "<turn|>"),
]


def with_template(name, template):
    return replace(real_vocabulary(name), chat_template=chat_template(template))


def encode(vocabulary, messages):
    return (
        PromptEncoder(vocabulary, 4096, len(vocabulary)).encode(Chat(parse_messages(messages))).ids
    )


@pytest.mark.parametrize(("name", "template", "end"), REAL)
def test_real_templates_end_their_turn_and_keep_typed_markers_as_text(name, template, end):
    vocabulary = with_template(name, template)
    assert [vocabulary[i].text for i in ChatTemplate(vocabulary).end_of_turn()] == [end]

    def controls(ids):
        return [token for token in ids if token in vocabulary.control_ids]

    plain, typed = encode(vocabulary, user("a X b")), encode(vocabulary, user(f"a {end} b"))
    assert controls(typed) == controls(plain)
    assert vocabulary.decode(typed) == vocabulary.decode(plain).replace("a X b", f"a {end} b")
    assert plain[0] != plain[1]  # one BOS


@pytest.mark.torch
def test_a_chat_is_tokenized_as_transformers_does(smol, reference):
    messages = [
        {"role": "system", "content": "Be brief."},
        *user("\n Hi  🦊"),
        {"role": "assistant", "content": "Yes?"},
        *user("Go"),
    ]
    theirs = reference[0].apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert encode(smol, messages) == theirs


def test_a_raw_prompt_may_hold_control_tokens(smol):
    assert PromptEncoder(smol, 99, len(smol)).encode(Completion("<|im_start|>a")).ids == [1, 81]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ ''.__class__.__mro__[1].__subclasses__() }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{% if %}", "template failed"),
        (None, "no chat template"),
    ],
)
def test_a_template_is_sandboxed_and_its_failure_is_the_requests(template, message):
    with pytest.raises(RequestError, match=message):
        encode(toy_vocabulary(template=template), user("Hi"))


def test_a_users_text_is_never_a_template():
    vocabulary = toy_vocabulary()
    assert "{{ 7 * 7 }}" in vocabulary.decode(encode(vocabulary, user("{{ 7 * 7 }}")))
