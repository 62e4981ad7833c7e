"""The commands that need no model, each as a whole process on a megabyte of text."""

import json
import random
import subprocess
from functools import partial
from itertools import accumulate
from pathlib import Path

import wordfreq

from benchmarks.peers import Setup
from benchmarks.rounds import alone, in_turns, seconds
from logitsmith import Rules

from support.servers import COMMAND

MEGABYTE = 1_000_000


def paragraphs(language: str, size: int = MEGABYTE) -> list[str]:
    """Words as common as they are in the language, with a manuscript's quotes and dashes."""
    rng, table = random.Random(size), wordfreq.get_frequency_dict(language)
    words, sums = list(table), list(accumulate(table.values()))
    marks = [*[" "] * 40, *[", "] * 3, ". ", ". ", ".” “", "—"]
    made = []
    while size > 0:
        made.append(
            "".join(w + rng.choice(marks) for w in rng.choices(words, cum_weights=sums, k=80))
        )
        size -= len(made[-1].encode()) + 2
    return made


def on_a_megabyte(setup: Setup, folder: str) -> None:
    def run(*arguments: str) -> None:
        line = [COMMAND, *arguments]
        done = subprocess.run(line, cwd=folder, capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stderr
        assert b"Traceback" not in done.stderr, done.stderr

    for name, language, size in (("en", "en", 1), ("ru", "ru", 1), ("tenfold", "en", 10)):
        text = "\n\n".join(paragraphs(language, size * MEGABYTE))
        Path(folder, f"{name}.txt").write_text(text, encoding="utf-8")
    Path(folder, "line.txt").write_text("A line.")
    Path(folder, "en.jsonl").write_text("\n".join(map(json.dumps, paragraphs("en"))))
    Rules().ban(words=setup.phrases, chars="…").save(f"{folder}/list.json")
    Rules().ban(words=["это", "тем не менее"]).save(f"{folder}/ru.json")
    setup.big_list.save(f"{folder}/big.json")
    work = {
        f"`check`, {len(setup.phrases):,} phrases, one line": "check --rules list.json line.txt",
        "The same on a megabyte": "check --rules list.json en.txt",
        "The same on ten": "check --rules list.json tenfold.txt",
        "`check`, a megabyte of Russian": "check --rules ru.json ru.txt",
        "`check`, the big list, a megabyte": "check --rules big.json en.txt",
        "`overused`, a megabyte": "overused en.jsonl",
    }
    rivals = [partial(seconds, partial(run, *line.split())) for line in work.values()]
    for name, times in zip(work, in_turns(setup.rounds, *rivals), strict=True):
        alone(name, "s", times)
