"""Shortlists, and judging a token during the next step, save time and change no reply."""

import threading
import traceback
import zlib
from itertools import product

import llguidance.numpy
import numpy as np
import pytest

from logitsmith import Rules
from logitsmith.backends.wakes import wake_soon, waking_once
from logitsmith.decoding.logits import step
from logitsmith.decoding.logits.narrowing import Narrowing
from logitsmith.decoding.logits.source import LogitsSource
from logitsmith.errors import GenerationError
from logitsmith.grammar.grammar import Grammar
from logitsmith.grammar.lark import compile_lark
from logitsmith.grammar.parallel import ParallelMasks
from logitsmith.grammar.tokenizer import tokenizer_for
from logitsmith.sampling.together.draws import draws

from support.scripted import END, scripted_model, toy_vocabulary, wanting

COMMON = [" the", " cat", " dog", " ran", " a", ".", " cats", "egory", " The", ",", '"', "}"]
RARE = [" " + "".join(letters) for letters in product("bdfgk", "aeiou", "lmnprst", "aeio")]
VOCABULARY = toy_vocabulary(*COMMON, *RARE)
COMMON_IDS = [VOCABULARY.ids_of(word.encode())[0] for word in COMMON]
PAIR = {
    "type": "object",
    "properties": {"a": {"type": "string", "maxLength": 30}, "b": {"enum": [1, 22, True]}},
    "required": ["a", "b"],
    "additionalProperties": False,
}
AS_PAIR = {"type": "json_schema", "json_schema": {"name": "pair", "schema": PAIR}}
RULES = {
    "none": Rules(),
    "bans": Rules().ban(words=["cat", "the dog", "a a"]),
    "most tokens banned": Rules().ban(regex=[" [a-z]"]),
    "replaced": Rules().replace("fox", words=["dog"]),
    "lowered": Rules().add(-2, words=["the cat", "ran"]),
    "raised": Rules().add(12, words=["kusa"]),
    "characters": Rules().ban(chars="t"),
    "halted": Rules().halt(words=["cats ran"]),
}
SAMPLERS = [
    {"temperature": 0},
    {"temperature": 0, "repeat_penalty": 3, "dry_multiplier": 2},
    {"temperature": 0, "top_p": 0.9, "presence_penalty": 0.5},
    {"temperature": 1.5, "top_k": 40, "top_p": 0.95},
    {"temperature": 1, "top_k": 3, "frequency_penalty": 2},
    {"temperature": 1, "top_k": 5, "presence_penalty": -2},
    {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0},
    {"temperature": 2, "min_p": 0.02},
    {"temperature": 2, "min_p": 0.000001},
    {"temperature": 1, "top_k": 8, "min_tokens": 20, "stop": [", the"]},
]


def babble(tokens):
    """Noise that depends on every token so far, in which a few words are common."""
    random = np.random.default_rng(zlib.crc32(np.array(tokens).tobytes()))
    logits = random.normal(size=len(VOCABULARY)).astype(np.float32)
    logits[COMMON_IDS] += 5
    logits[END] += 3
    return logits.round(1)  # with ties, as a model in half precision has


def replies(rules, is_async=False, **more):
    with scripted_model(VOCABULARY, babble, is_async=is_async) as model:
        found = [
            model.complete(">", rules=rules, seed=seed, max_tokens=40, **sampler, **more)
            for seed, sampler in enumerate(SAMPLERS)
        ]
    return [(reply.text, reply.finish_reason, reply.rewinds) for reply in found]


@pytest.mark.parametrize("more", [{}, {"response_format": AS_PAIR}], ids=["text", "JSON"])
@pytest.mark.parametrize("name", RULES)
def test_a_seed_gives_the_reply_that_whole_rows_give(monkeypatch, name, more):
    from_shortlists = replies(RULES[name], **more)
    overlapped = replies(RULES[name], is_async=True, **more)
    monkeypatch.setattr(Narrowing, "candidates", lambda *_: None)
    assert from_shortlists == overlapped == replies(RULES[name], **more)


@pytest.mark.parametrize("more", [{}, {"response_format": AS_PAIR}], ids=["text", "JSON"])
@pytest.mark.parametrize("name", ["none", "bans", "replaced", "lowered"])
def test_choices_that_are_drawn_together_are_those_drawn_alone(monkeypatch, name, more):
    def choices(slots, **engine):
        with scripted_model(VOCABULARY, babble, slots=slots, **engine) as model:
            options = {"rules": RULES[name], "seed": 3, "n": 6, "max_tokens": 25, **more}
            found = [model.complete(">", **sampler, **options) for sampler in SAMPLERS[0:4:3]]
        return [(reply.text, reply.rewinds) for some in found for reply in some]

    def counting(entrants, size):
        batches.append(len(entrants))
        return draws(entrants, size)

    batches = []
    monkeypatch.setattr(step, "draws", counting)
    alone = choices(1)
    assert not batches
    assert choices(6) == choices(6, is_async=True) == alone
    assert batches


def test_bans_need_no_draw_from_a_whole_row(monkeypatch):
    monkeypatch.delattr(LogitsSource, "_draw_from_row")
    with scripted_model(VOCABULARY, babble) as model:
        reply = model.complete(">", rules=RULES["bans"], top_k=8, seed=1, max_tokens=80)
    assert reply.rewinds


@pytest.mark.parametrize("rules", [Rules(), Rules().ban(substrings=["é", "è", "a", "я"])])
@pytest.mark.parametrize("sampler", [*SAMPLERS[:3], SAMPLERS[4]])
def test_characters_of_several_tokens_are_those_that_whole_rows_give(monkeypatch, rules, sampler):
    def foreign(tokens):
        logits = babble(tokens)
        logits[[0xC3, 0xD1, 0xE4, 0xF0, 0xA9, 0x8F]] += 6
        return logits

    def texts():
        with scripted_model(VOCABULARY, foreign, slots=5, is_async=True) as model:
            found = model.complete(">", rules=rules, seed=1, n=5, max_tokens=40, **sampler)
        return [(reply.text, reply.rewinds) for reply in found]

    with monkeypatch.context() as patch:
        if not rules:
            patch.delattr(LogitsSource, "_draw_from_row")
        from_shortlists = texts()
    monkeypatch.setattr(Narrowing, "candidates", lambda *_: None)
    assert from_shortlists == texts()
    assert not any(text.isascii() for text, _ in from_shortlists)


def test_a_match_wastes_one_row():
    def rows_read(is_async):
        scripts = ["I| saw| a| cat|.| It| ran", "I| saw| a| dog|.| It| ran"]
        with wanting(*scripts, is_async=is_async) as model:
            reply = model.complete(">", rules=Rules().ban(words=["cat"]), temperature=0)
            assert reply.text == "I saw a dog. It ran"
            return model.engine.tokens_read

    assert rows_read(is_async=True) == rows_read(is_async=False) + 1


@pytest.mark.parametrize("choices", [1, 5])
def test_a_grammars_masks_are_worked_out_while_the_engine_is_busy(monkeypatch, choices):
    def noting(function, calls):
        def call(*arguments):
            calls.append(any(frame.name == "decode" for frame in traceback.extract_stack()))
            return function(*arguments)

        return call

    alone = []
    parallel = []
    fill = noting(llguidance.numpy.fill_next_token_bitmask_par, parallel)
    monkeypatch.setattr(Grammar, "allowed", noting(Grammar.allowed, alone))
    monkeypatch.setattr(llguidance.numpy, "fill_next_token_bitmask_par", fill)
    with scripted_model(VOCABULARY, babble, is_async=True, slots=5) as model:
        model.complete(">", grammar="root ::= [a-z ]{200}", top_k=8, max_tokens=30, n=choices)
    assert len(alone) < 8 * choices
    assert parallel.count(True) >= 25 if choices > 1 else not parallel


def test_a_grammar_that_fails_among_others_gets_no_mask():
    grammars = [compile_lark('start: "ab"', VOCABULARY, tokenizer_for(VOCABULARY)) for _ in "abcd"]
    grammars[1].consume_token(ord("z"))
    grammars[2].consume_token(ord("a"))
    masks = ParallelMasks()
    received = []
    for matcher in grammars:
        masks.ask(matcher, len(VOCABULARY), received.append)
    masks.work_out()
    assert [bytes(mask.nonzero()[0].tolist()) for mask in received] == [b"a", b"b", b"a"]


def test_a_step_that_fails_meanwhile_fails_only_its_own_reply():
    def script(tokens):
        if tokens[0] == ord("!") and len(tokens) > 6:
            raise GenerationError("The card has gone.")
        return babble(tokens)

    options = {"temperature": 0, "min_tokens": 200, "max_tokens": 200}
    with scripted_model(VOCABULARY, script, is_async=True) as model:
        alone = model.complete(">", **options).text
        beside = model.stream_complete(">", **options)
        first = next(iter(beside))
        with pytest.raises(GenerationError, match="The card has gone"):
            model.complete("!", **options)
        assert first + "".join(beside) == alone


def test_a_reply_that_is_left_while_a_step_is_retried_goes_to_no_other_request():
    def script(tokens):
        if tokens[0] == ord("!") and len(tokens) > 4:
            if len(model.engine.batches[-1]) == 1:  # it is retried alone
                left.close()
            raise GenerationError("The card has gone.")
        logits = np.full(len(VOCABULARY), -np.inf, np.float32)
        logits[tokens[0]] = 0
        return logits

    with scripted_model(VOCABULARY, script, is_async=True, slots=2, context=1 << 16) as model:
        left = model.stream_complete("a", temperature=0, max_tokens=60_000)
        next(iter(left))
        with pytest.raises(GenerationError):
            model.complete("!", temperature=0)
        later = model.complete("c", temperature=0, max_tokens=5, n=2)
    assert [reply.text for reply in later] == ["ccccc", "ccccc"]


def test_wakes_wait_for_the_end_of_their_own_threads_block():
    woken = []
    with waking_once():
        wake_soon(lambda: woken.append("own"))
        other = threading.Thread(target=wake_soon, args=[lambda: woken.append("other")])
        other.start()
        other.join()
        assert woken == ["other"]
    assert woken == ["other", "own"]
