from contextlib import closing

import pytest

from logitsmith import Rules
from logitsmith.integrations.llama_cpp import RulesProcessor

from support import FRANCE, TEMPTATIONS, user
from support.oracle import has_phrase
from support.sources import official_gguf

pytestmark = pytest.mark.torch  # for the converter that makes the GGUF


@pytest.fixture(scope="module")
def llama():
    from llama_cpp import Llama

    with closing(Llama(str(official_gguf()), n_ctx=256, n_threads=2, verbose=False)) as loaded:
        yield loaded


def chat(llama, prompt, **options):
    reply = llama.create_chat_completion(
        user(prompt), **{"temperature": 0, "max_tokens": 20, **options}
    )
    return reply["choices"][0]["message"]["content"]


def test_one_processor_holds_for_one_generation_after_another(llama):
    processor = RulesProcessor(Rules().ban(words=[phrase for phrase, _ in TEMPTATIONS]), llama)
    for phrase, prompt in TEMPTATIONS:
        assert has_phrase(chat(llama, prompt), phrase)
        assert not has_phrase(chat(llama, prompt, logits_processor=processor), phrase)


def test_it_works_inside_a_list_and_beside_logit_bias(llama):
    from llama_cpp import LogitsProcessorList

    processor = RulesProcessor(Rules().ban(words=["Paris"]), llama)
    assert "Paris" not in chat(llama, FRANCE, logits_processor=LogitsProcessorList([processor]))
    text = chat(llama, FRANCE, logits_processor=processor, logit_bias={3575: -100})
    assert "France" in text
    assert "Paris" not in text
    assert " capital" not in text


def test_a_prompt_that_continues_the_last_reply_is_still_a_prompt(llama):
    processor = RulesProcessor(Rules().ban(words=["is Paris"]), llama)
    options = {"temperature": 0, "max_tokens": 1, "logits_processor": processor}
    prompt = "The capital of Italy is Rome. The capital of France"
    assert llama(prompt, **options)["choices"][0]["text"] == " is"
    assert llama(f"{prompt} is", **options)["choices"][0]["text"] == " Paris"


def test_a_failure_ends_the_reply_instead_of_being_swallowed(llama, monkeypatch, caplog):
    processor = RulesProcessor(Rules().ban(words=["France"]), llama)
    monkeypatch.setattr(processor._masker, "edit", None)
    assert chat(llama, FRANCE, logits_processor=processor) == ""
    assert "could not be applied" in caplog.text
