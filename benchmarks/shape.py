"""Whether counts, `finish` and the ban on loops hold on a real model, and what they cost."""

import json
import math
import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from benchmarks.peers import SLOTS, Setup
from benchmarks.required import MODEL, cases
from benchmarks.rounds import row
from logitsmith import Model, Reply, Rules

from support import SMOL

T = TypeVar("T")

SAMPLING = {"temperature": 0.7, "min_p": 0.05}
TASKS = (
    "Write a long story about {}.",
    "Write an essay about {}.",
    "Give detailed advice on writing about {}.",
    "Describe {} to a friend, at length.",
)
# What is asked for, in words and as a rule.
SHAPES = (
    ("Use at most 40 words.", Rules().count("words", max=40)),
    ("Use at most 120 characters.", Rules().count("characters", max=120)),
    ("Use at least 150 words.", Rules().count("words", min=150)),
    ("Write exactly three sentences.", Rules().count("sentences", min=3, max=3)),
    ("Write exactly four bullet points.", Rules().count("bullets", min=4, max=4)),
    ("Write exactly two paragraphs.", Rules().count("paragraphs", min=2, max=2)),
    ("Keep each sentence to 15 words.", Rules().count("words", per="sentence", max=15)),
    ("Use the word 'people' three times or more.", Rules().count(words=["people"], min=3)),
    ('Begin with "Dear reader,".', Rules().require(substrings=["Dear reader,"], at="start")),
    ('End with "That is all."', Rules().require(substrings=["That is all."], at="end")),
)
_WHOLE = re.compile(r"[.!?][\"”’')*_]*\Z")


def limits(setup: Setup) -> None:
    """Prints each reply's end too. Words and ends are judged here by plainer rules than ours."""
    with _loaded(setup, setup.shape_model or MODEL) as model:
        most = [20 + 80 * number // 99 for number in range(100)]

        def under_limit(number: int) -> Reply:
            rules = Rules().count("words", max=most[number])
            return model.chat(_task(number), rules=rules, seed=number, **SAMPLING)

        def under_finish(number: int) -> Reply:
            options = {"rules": Rules().finish(), "max_tokens": most[number] + 10}
            return model.chat(_task(number), seed=number, **options, **SAMPLING)

        for name, write in (("A word limit", under_limit), ("`finish`", under_finish)):
            replies, steps = _with_steps(model, write, range(100))
            for reply in replies:
                print(reply.finish_reason, repr(reply.text[-160:]))
            sizes = [
                _words(r.text) if write is under_limit else len(r.token_ids) - 10 for r in replies
            ]
            within = sum(size <= limit for size, limit in zip(sizes, most, strict=True))
            whole = sum(bool(_WHOLE.search(reply.text.strip())) for reply in replies)
            row(name, f"{within} within bounds", f"{whole} end whole", f"{steps:.2f} steps a token")


def loops(setup: Setup) -> None:
    remedies: dict[str, dict[str, Any]] = {
        "No remedy": {},
        "DRY at 0.8": {"dry_multiplier": 0.8},
        '`copies_of: ["reply"]`': {"rules": Rules().ban(copies_of=["reply"])},
    }
    with _loaded(setup, SMOL) as model:
        for name, options in remedies.items():

            def write(number: int, options: dict[str, Any] = options) -> Reply:
                return model.chat(_task(number), temperature=0, max_tokens=400, **options)

            replies, steps = _with_steps(model, write, range(50))
            for reply in replies[:8]:
                print(reply.finish_reason, repr(reply.text[-300:]))
            looping = sum(_most_repeats(reply.text) >= 4 for reply in replies)
            repeating = sum(_most_repeats(reply.text) >= 2 for reply in replies)
            row(name, f"{looping} loop", f"{repeating} repeat", f"{steps:.2f} steps a token")


def pairs(setup: Setup) -> None:
    """Writes 50 pairs in a random order for a blind judge, and beside them which side is ours.

    The rival is the best of as many plain replies as cost no fewer steps: that nearest to the rule.
    """
    blind = []
    ours_is = []
    met = Counter[str]()
    with _loaded(setup, setup.shape_model or MODEL) as model:
        for kind, (asked, rules) in enumerate(SHAPES):
            prompts = [f"Write about {cases()[5 * kind + n][0]}. {asked}" for n in range(5)]

            def write(seed: int, rules: Rules | None, prompts: list[str] = prompts) -> Reply:
                options = {"rules": rules, "max_tokens": 300, "seed": seed}
                return model.chat(prompts[seed % 5], **options, **SAMPLING)

            ruled, steps = _with_steps(model, lambda n, rules=rules: write(n, rules), range(5))
            # Seeds of their own, or an answer that needed no rule would be on both sides.
            plain = _at_once(lambda n: write(n, None), range(100, 105))
            cost = steps * sum(reply.completion_tokens for reply in ruled)
            tries = math.ceil(cost / sum(reply.completion_tokens for reply in plain))
            plain += _at_once(lambda n: write(n, None), range(105, 100 + 5 * tries))
            for number, ours in enumerate(ruled):
                rival = min(plain[number::5], key=lambda r, rules=rules: _miss(rules, r))
                met["ours"] += not rules.violations(ours.text)
                met["plain"] += not rules.violations(rival.text)
                sides = ["A", "B"]
                random.Random(len(blind)).shuffle(sides)
                texts = dict(sorted(zip(sides, (ours.text, rival.text), strict=True)))
                blind.append({"number": len(blind), "prompt": prompts[number], **texts})
                ours_is.append(sides[0])
    Path("pairs.json").write_text(json.dumps(blind, indent=1, ensure_ascii=False))
    Path("pairs-key.json").write_text(json.dumps(ours_is))
    row("50 pairs in pairs.json", f"{met['ours']} keep the rule", f"{met['plain']} keep it", "")


def _loaded(setup: Setup, source: str) -> Model:
    return Model.load(source, threads=setup.threads, parallel=SLOTS, context=1024, drafts=False)


def _task(number: int) -> str:
    return TASKS[(number + number // 50) % len(TASKS)].format(cases()[number % 50][0])


def _at_once(write: Callable[[int], T], numbers: Sequence[int]) -> list[T]:
    with ThreadPoolExecutor(SLOTS) as pool:
        return list(pool.map(write, numbers))


def _with_steps(
    model: Model, write: Callable[[int], Reply], numbers: Sequence[int]
) -> tuple[list[Reply], float]:
    """Returns the replies, and how many tokens the model wrote for each that was kept."""
    backend = model._backend
    jobs = []
    start = backend.start

    def start_noted(job: Any) -> None:
        jobs.append(job)
        start(job)

    before = backend.stats().tokens_read
    with patch.object(backend, "start", start_noted):
        replies = _at_once(write, numbers)
    prompts = sum(job.prompt_tokens - job.cached_tokens - 1 for job in jobs)
    written = backend.stats().tokens_read - before - prompts
    return replies, written / sum(reply.completion_tokens for reply in replies)


def _words(text: str) -> int:
    return sum(any(map(str.isalpha, piece)) for piece in text.split())


def _most_repeats(text: str) -> int:
    """Returns how often the commonest run of eight words stands in a text."""
    words = text.split()
    runs = Counter(tuple(words[at : at + 8]) for at in range(len(words) - 7))
    return max(runs.values(), default=0)


def _miss(rules: Rules, reply: Reply) -> tuple[bool, bool, int]:
    found = rules.violations(reply.text)
    return bool(found), reply.finish_reason != "stop", sum(len(one.text) for one in found)
