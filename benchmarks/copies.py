"""What it costs to protect a long chat with `copies_of`."""

import random
from itertools import count

from benchmarks.peers import Setup
from benchmarks.rounds import alone, in_turns, seconds
from logitsmith import Rules
from logitsmith.checking.checker import Checker
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.rules import rules_of

from support import SMOL
from support.sources import real_vocabulary

MESSAGES, WORDS_EACH = 100, 1000


def long_chat(setup: Setup) -> None:
    vocabulary, seeds = real_vocabulary(SMOL), count()
    texts = (piece.decode(errors="replace") for piece in vocabulary.pieces)
    words = [text for text in texts if text[:1] == " " and text[1:].isalpha()]
    rules = rules_of(Rules().ban(copies_of=["user"]))

    def prose(length: int) -> str:
        """New text each time, with words as common as Zipf's law has them."""
        rng = random.Random(next(seeds))
        ranks = (int(len(words) ** rng.random()) - 1 for _ in range(length))
        return "".join(words[rank] + rng.choice([*[""] * 9, ",", ".", "’s"]) for rank in ranks)

    def chat(length: int) -> list[dict[str, str]]:
        return [{"role": "user", "content": prose(WORDS_EACH)} for _ in range(length)]

    def ready(messages: list[dict[str, str]]) -> float:
        return seconds(lambda: Constraints(rules.with_messages(messages), vocabulary))

    def checking() -> float:
        matcher = Constraints(rules.with_messages(history), vocabulary).matcher
        checker = Checker({"answer": matcher})
        pieces = [vocabulary.pieces[token] for token in vocabulary.encode(prose(400))]
        return 1e6 * seconds(lambda: [checker.consume(piece) for piece in pieces]) / len(pieces)

    history, work = chat(MESSAGES), f"`copies_of` with {MESSAGES * WORDS_EACH:,} words"
    alone(f"{work}: indexing", "s", *in_turns(setup.rounds, lambda: ready(chat(MESSAGES))))
    alone(f"{work}: the next turn", "s", *in_turns(setup.rounds, lambda: ready(history + chat(1))))
    alone(f"{work}: checking a token", "µs", *in_turns(setup.rounds, checking))
