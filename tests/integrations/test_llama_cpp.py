import pickle
from contextlib import closing

import pytest

from logitsmith import Rules
from logitsmith.integrations import _frames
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


def test_this_version_of_the_host_has_the_variables_that_are_read(llama, caplog):
    _frames._warn.cache_clear()
    chat(llama, FRANCE, logits_processor=RulesProcessor(NEW_YORK, llama), max_tokens=2)
    assert "cannot find" not in caplog.text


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


NEW_YORK, REPEATS = Rules().ban(words=["New York"]), "I love New York City. " * 3 + "I love"


def test_it_holds_with_a_draft_model(llama):
    from llama_cpp import Llama
    from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

    options = {"max_tokens": 12, "temperature": 0}
    with closing(
        Llama(llama.model_path, n_ctx=256, draft_model=LlamaPromptLookupDecoding(), verbose=False)
    ) as drafting:
        assert has_phrase(drafting(REPEATS, **options)["choices"][0]["text"], "New York")
        reply = drafting(REPEATS, logits_processor=RulesProcessor(NEW_YORK, drafting), **options)
    assert reply["choices"][0]["text"].startswith(" New")
    assert not has_phrase(reply["choices"][0]["text"], "New York")


def test_a_copy_holds_in_a_loop_of_eval_and_sample(llama, monkeypatch):
    monkeypatch.setattr(llama, "_sampler", None)  # as in a Llama that has not generated yet
    processor, ids = pickle.loads(pickle.dumps(RulesProcessor(NEW_YORK, llama))), []
    llama.reset()
    llama.eval(llama.tokenize(REPEATS.encode()))
    for _ in range(4):
        ids.append(llama.sample(temp=0, logits_processor=processor))
        llama.eval(ids[-1:])
    text = llama.detokenize(ids).decode()
    assert text.startswith(" New")
    assert not has_phrase(text, "New York")


def test_bans_beside_a_grammar_hold_and_are_warned_of_once(llama, caplog):
    from llama_cpp import LlamaGrammar

    processor = RulesProcessor(Rules().ban(words=["Paris"]), llama)
    grammar = LlamaGrammar.from_string("root ::= [A-Za-z ]+")
    assert not has_phrase(chat(llama, FRANCE, grammar=grammar, logits_processor=processor), "Paris")
    assert caplog.text.count("aborts this process") == 1


def test_a_failure_ends_the_reply_instead_of_being_swallowed(llama, monkeypatch, caplog):
    processor = RulesProcessor(Rules().ban(words=["France"]), llama)
    monkeypatch.setattr(processor._masker, "edit", None)
    assert chat(llama, FRANCE, logits_processor=processor) == ""
    assert "could not be applied" in caplog.text
