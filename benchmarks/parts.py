"""The speed of single parts."""

import ctypes
import re
import subprocess
import sys
from functools import partial
from itertools import count

import numpy as np

from benchmarks.peers import Setup
from benchmarks.rounds import alone, compared, in_turns, seconds
from logitsmith import Model, Rules, Vocabulary
from logitsmith.checking.checker import Checker
from logitsmith.decoding.logits.plan import LocalPlan
from logitsmith.decoding.logits.reply import LocalReply
from logitsmith.decoding.logits.scores import Scores
from logitsmith.decoding.options import Options
from logitsmith.formats.sections import JsonSpec, State
from logitsmith.rules.compiled import text_rules
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.rules import rules_of
from logitsmith.vocab import llama
from logitsmith.vocab.table import TokenTable

from support import SMOL
from support.servers import serving
from support.sources import real_vocabulary, vocabulary_file

RECORD = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


def plan_for(rules: tuple[Rule, ...], vocabulary: TokenTable, **options: object) -> LocalPlan:
    everything = np.ones(len(vocabulary), np.bool_)
    return LocalPlan(Options(**options), Constraints(RuleSet(rules), vocabulary), everything)


def story() -> list[int]:
    with Model.load(SMOL, context=512) as model:
        return model.chat(
            "Write a story.", seed=0, top_k=40, max_tokens=400, ignore_eos=True
        ).token_ids


def big_list(setup: Setup) -> None:
    vocabulary, rules, tokens = real_vocabulary(SMOL), rules_of(setup.big_list), story()
    size = sum(len(rule.words) for rule in rules)

    def compiling() -> float:
        text_rules._CACHE = type(text_rules._CACHE)(text_rules._CACHE.max_bytes)
        fresh = RuleSet(tuple(rules))
        return seconds(lambda: Constraints(fresh, vocabulary))

    def extending() -> float:
        word = f"word{next(words)}"
        return 1e3 * seconds(lambda: setup.big_list.ban(words=[word]).compile(public))

    def checking() -> float:
        checker = Checker({"answer": matcher}, is_masked=True)
        pieces = [vocabulary.pieces[token] for token in tokens]
        return 1e6 * seconds(lambda: [checker.consume(piece) for piece in pieces]) / len(tokens)

    alone(f"The big list ({size:,} phrases): compiling", "s", *in_turns(setup.rounds, compiling))
    matcher, words, public = Constraints(rules, vocabulary).matcher, count(), Vocabulary(vocabulary)
    alone("The big list: compiling one more word", "ms", *in_turns(setup.rounds, extending))
    alone("The big list: checking a token", "µs", *in_turns(setup.rounds, checking))


def many_patterns(setup: Setup) -> None:
    vocabulary, tokens = real_vocabulary(SMOL), story()
    words = [piece.decode(errors="replace") for piece in vocabulary.pieces[6000:]]
    words = [word[1:] for word in words if re.fullmatch(" [a-z]{5,}", word)][:2000]
    rules = Rules().ban(regex=[rf"(?i)\b{word}(?:s|ed|ing)?\b" for word in words])
    matcher = Constraints(rules_of(rules), vocabulary).matcher

    def checking() -> float:
        checker = Checker({"answer": matcher}, is_masked=True)
        pieces = [vocabulary.pieces[token] for token in tokens]
        return 1e6 * seconds(lambda: [checker.consume(piece) for piece in pieces]) / len(tokens)

    def long_string(length: int) -> float:
        checker = Checker({"answer": matcher}, start=State(part="answer", json=JsonSpec()))
        pieces = [b" one", b"\\n", b" more", b"."]
        checker.consume(b'"')
        return 1e3 * seconds(lambda: [checker.consume(p) for p in pieces * (length // 4)])

    alone("2,000 regexes for words: checking a token", "µs", *in_turns(setup.rounds, checking))
    results = in_turns(setup.rounds, partial(long_string, 2000), partial(long_string, 8000))
    compared("A JSON string of 2,000 tokens, against 8,000", "ms", *results, time=True)


def sampling(setup: Setup) -> None:
    """Ours is a reply's whole step. llama.cpp's is its chain, with the copy that it makes first."""
    lib, vocabulary, random = llama.bindings(), real_vocabulary("qwen2"), np.random.default_rng(0)
    size = len(vocabulary)
    logits = (random.gumbel(size=size) * 2).astype(np.float32)
    bias = random.uniform(-1, 1, size).tolist()
    fresh, records = np.zeros(size, RECORD), np.zeros(size, RECORD)
    fresh["id"], fresh["logit"] = np.arange(size), logits

    def ours(plan: LocalPlan) -> float:
        choice = LocalReply(plan, [0], 0, 999)
        return 1e6 * seconds(lambda: choice.advance(Scores(logits)), 100)

    def their_step(chain: object) -> None:
        ctypes.memmove(records.ctypes.data, fresh.ctypes.data, fresh.nbytes)
        array = lib.llama_token_data_array(
            records.ctypes.data_as(lib.llama_token_data_p), size, -1, False
        )
        lib.llama_sampler_apply(chain, ctypes.byref(array))

    for name, cuts in (
        ("truncated", {"top_k": 40, "top_p": 0.95, "min_p": 0.05}),
        ("untruncated", {}),
    ):
        rule = Rule("add", tuple(bias), tuple(range(size)))
        plan = plan_for((rule,), vocabulary, ignore_eos=True, temperature=0.8, **cuts)
        entries = (lib.llama_logit_bias * size)(*enumerate(bias))
        steps = [lib.llama_sampler_init_logit_bias(size, size, entries)]
        for step, value in cuts.items():
            steps.append(
                getattr(lib, f"llama_sampler_init_{step}")(*[value, 0][: 1 + (step != "top_k")])
            )
        chain = lib.llama_sampler_chain_init(lib.llama_sampler_chain_default_params())
        for step in (*steps, lib.llama_sampler_init_temp(0.8), lib.llama_sampler_init_dist(0)):
            lib.llama_sampler_chain_add(chain, step)
        rivals = (
            partial(ours, plan),
            lambda chain=chain: 1e6 * seconds(partial(their_step, chain), 100),
        )
        work = f"A step on {size:,} logits with a dense bias, {name}"
        compared(work, "µs", *in_turns(setup.rounds, *rivals), time=True)
        lib.llama_sampler_free(chain)


def processor(setup: Setup) -> None:
    import torch
    from transformers import AutoTokenizer, NoBadWordsLogitsProcessor

    from logitsmith.integrations.transformers import RulesProcessor

    tokenizer, ids = AutoTokenizer.from_pretrained(SMOL), torch.tensor([story()])
    scores = torch.zeros(1, len(tokenizer))
    spelt = [tokenizer.encode(f" {phrase}") for phrase in setup.phrases]
    starts = {}

    def steps(apply: object) -> float:  # new text each round, so that few masks are cached
        start = starts[apply] = (starts.get(apply, 0) + 20) % 360
        lengths = iter(range(start + 1, start + 21))
        return 1e6 * seconds(lambda: apply(ids[:, : next(lengths)], scores), 20)

    rivals = (
        RulesProcessor(Rules().ban(words=setup.phrases), tokenizer),
        NoBadWordsLogitsProcessor(spelt),
    )
    results = in_turns(setup.rounds, *(partial(steps, rival) for rival in rivals))
    compared("The transformers processor's step, against bad_words_ids", "µs", *results, time=True)


def starting(setup: Setup) -> None:
    def in_new_process(work: str, before: str = "") -> float:
        code = f"from time import time as now; {before}\nt = now(); {work}\nprint(now() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    def ready() -> float:
        server = serving("--model", SMOL)
        elapsed = seconds(lambda: server.__enter__().get("/health"))
        server.__exit__(None, None, None)
        return elapsed

    imports = "import logitsmith.vocab.loading; from logitsmith import Rules, Vocabulary"
    load = f"v = Vocabulary.load({str(vocabulary_file('gemma-4'))!r})"
    for work, measure in {
        "Loading a vocabulary of 262,144 tokens": partial(in_new_process, load, imports),
        "Compiling a first class rule for it": partial(
            in_new_process, "Rules().ban(classes=['Han']).compile(v)", f"{imports}; {load}"
        ),
        "`import logitsmith`": partial(in_new_process, "import logitsmith"),
        "`from logitsmith import Rules`": partial(in_new_process, "from logitsmith import Rules"),
        "The server, until it answers": ready,
    }.items():
        alone(work, "s", *in_turns(setup.rounds, measure))
