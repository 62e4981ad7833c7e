import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from logitsmith import ModelError, RequestError, Rules, Vocabulary
from logitsmith.integrations import _frames
from logitsmith.integrations.masking.masker import Masker
from logitsmith.rules.rules import rules_of

from support import FRANCE, GPT2, PARIS, TEMPTATIONS, user
from support.oracle import has_phrase
from support.scripted import toy_vocabulary

pytestmark = pytest.mark.torch

PHRASES = [phrase for phrase, _ in TEMPTATIONS]
RULES = Rules().ban(words=[*PHRASES, "Paris"], chars="—")


def processor(rules, tokenizer):
    from logitsmith.integrations.transformers import RulesProcessor

    return RulesProcessor(rules, tokenizer)


def generate(reference, prompts, *processors, **options):
    import torch

    tokenizer, network = reference
    torch.manual_seed(0)
    texts = [
        tokenizer.apply_chat_template(user(p), add_generation_prompt=True, tokenize=False)
        for p in prompts
    ]
    inputs = tokenizer(texts, return_tensors="pt", padding=True, padding_side="left")
    ids = network.generate(
        **inputs, logits_processor=list(processors), **{"max_new_tokens": 16, **options}
    )
    return tokenizer.batch_decode(ids[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)


def leaks(texts):
    return [phrase for phrase in [*PHRASES, "Paris"] for text in texts if has_phrase(text, phrase)]


def test_a_padded_batch_greedy_and_sampled(reference):
    prompts, rules = [prompt for _, prompt in TEMPTATIONS], processor(RULES, reference[0])
    assert len(leaks(generate(reference, prompts))) >= 6
    assert not leaks(generate(reference, prompts, rules))
    assert not leaks(generate(reference, prompts[::-1], rules, do_sample=True, temperature=0.5))


@pytest.mark.parametrize(
    "options", [{"num_beams": 3, "num_return_sequences": 3}, {"prompt_lookup_num_tokens": 4}]
)
def test_beams_and_draft_tokens(reference, options):
    prompt = "Repeat this exactly: Leonardo da Vinci was naïve."
    assert leaks(generate(reference, [prompt], **options))
    assert not leaks(generate(reference, [prompt], processor(RULES, reference[0]), **options))


def test_a_prompt_that_continues_the_last_output_is_still_a_prompt(reference):
    tokenizer, network = reference
    options = {
        "max_new_tokens": 1,
        "logits_processor": [processor(Rules().ban(words=["is Paris"]), tokenizer)],
    }
    ids = tokenizer(
        "The capital of Italy is Rome. The capital of France", return_tensors="pt"
    ).input_ids
    for _ in range(2):
        ids = network.generate(ids, attention_mask=ids.new_ones(ids.shape), **options)
    assert tokenizer.decode(ids[0]).endswith("France is Paris")


def test_a_copy_serves_generations_that_overlap(reference):
    rules = copy.deepcopy(processor(Rules().ban(words=["New York"]), reference[0]))
    turns, (tokenizer, network) = threading.Barrier(2), reference

    def in_step(_, scores):
        turns.wait(60)
        return scores

    def write(times):
        inputs = tokenizer("I love New York City. " * times + "I love", return_tensors="pt")
        processors, length = [rules, in_step], {"min_new_tokens": 3, "max_new_tokens": 3}
        return tokenizer.decode(
            network.generate(**inputs, logits_processor=processors, **length)[0, -3:]
        )

    with ThreadPoolExecutor() as pool:
        for text in pool.map(write, (3, 5)):
            assert text.startswith(" New")
            assert not has_phrase(text, "New York")


def test_an_assistant_with_another_tokenizer_is_refused(reference):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, network = reference
    with pytest.raises(RequestError, match="another tokenizer"):
        network.generate(
            **tokenizer("I love", return_tensors="pt"),
            assistant_model=AutoModelForCausalLM.from_pretrained(GPT2),
            assistant_tokenizer=AutoTokenizer.from_pretrained(GPT2),
            tokenizer=tokenizer,
            logits_processor=[processor(RULES, tokenizer)],
            max_new_tokens=2,
        )


def test_begin_says_that_the_next_ids_are_a_prompt():
    import torch

    rules = processor(Rules().ban(words=["ab"]), Vocabulary(toy_vocabulary()))
    for begins in (False, True):
        rules(torch.tensor([[62]]), torch.zeros(1, 258))
        if begins:
            rules.begin()
        assert rules(torch.tensor([[62, 97]]), torch.zeros(1, 258))[0, 98].isfinite() == begins


def test_this_version_of_transformers_has_the_variables_that_are_read(reference, caplog):
    _frames._warn.cache_clear()
    generate(reference, [FRANCE], processor(RULES, reference[0]), max_new_tokens=2)
    assert "cannot find" not in caplog.text


def test_a_second_generation_starts_afresh():
    import torch

    rules = processor(Rules().ban(words=["cat"]), Vocabulary(toy_vocabulary()))

    def is_masked(text):
        return rules(torch.tensor([list(text.encode())]), torch.zeros(1, 258))[0, ord("t")] < 0

    assert [is_masked(text) for text in (">", ">c", ">ca")] == [False, False, True]
    assert not is_masked("!ca")  # another prompt
    assert not is_masked("!ca and ca")  # the last one, extended
    assert [is_masked(text) for text in ("bob", "bobc", "bobca")] == [False, False, True]


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
@pytest.mark.parametrize("width", [257, 258, 300])
def test_torch_and_numpy_mask_alike(dtype, width):
    import torch

    from logitsmith.integrations.masking.torch_masker import TorchMasker

    rules = (
        Rules()
        .ban(words=["cat"], chars="—")
        .add(-2, words=["do"])
        .set(3, ids=[98, 99])
        .add(1.5, words=["ox"])
    )
    outputs = [[], [99, 97], [100], [0xE2, 0x80], [111], [98]]
    for extra in (Rules(), Rules().only(token_regex=["."])):
        masker = Masker(rules_of(rules + extra), toy_vocabulary())
        logits = torch.ones(len(outputs), width, dtype=getattr(torch, dtype))
        logits[0, 98] = logits[-1] = -torch.inf
        expected = logits.float().numpy().copy()
        for row, output in zip(expected, outputs, strict=True):
            masker.apply(row, output)
        result = TorchMasker(masker).masked(logits, outputs)
        assert result.dtype == logits.dtype
        np.testing.assert_array_equal(result.float().numpy(), expected)
        assert logits[1].eq(1).all()


def test_a_huge_value_stays_finite_in_half_precision():
    import torch

    rules = processor(Rules().set(1e6, ids=[5]), Vocabulary(toy_vocabulary()))
    scores = rules(torch.tensor([[1]]), torch.zeros(1, 258, dtype=torch.float16))
    assert scores.softmax(-1)[0, 5] == 1


def test_masks_stay_on_the_logits_device(reference):
    import torch

    rules = processor(RULES.set(1, ids=[PARIS]), reference[0])
    for ids in ([[1]], [[1, 260]]):
        assert rules(torch.tensor(ids), torch.zeros(1, 49152, device="meta")).device.type == "meta"


def test_a_model_in_bfloat16(reference):
    halved = reference[0], copy.deepcopy(reference[1]).bfloat16()
    assert not leaks(generate(halved, [FRANCE], processor(RULES, reference[0]), max_new_tokens=8))


def test_mistakes_show_when_it_is_made(reference):
    with pytest.raises(RequestError, match="needs rewinding"):
        processor(Rules().ban(regex=["a+"]), reference[0])
    with pytest.raises(RequestError, match=r"Rules\(\.\.\.\)"):
        processor(["delve"], reference[0])
    with pytest.raises(ModelError, match="not a fast tokenizer"):
        processor(RULES, reference[1])
