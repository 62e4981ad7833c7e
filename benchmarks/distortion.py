"""How far replies under a ban are from the model's own odds, given that the ban holds.

The models are random trigram models over four words, so every reply can be listed with its exact
probability. The measure is the KL divergence of our samples, less that of as many exact ones.
"""

from collections import Counter
from itertools import product

import numpy as np

from benchmarks.peers import Setup
from benchmarks.rounds import row

from support.scripted import scripted_model, toy_vocabulary

WORDS, LENGTH = (" sun", " rain", " wind", " snow"), 6
MODELS, SAMPLES = 16, 1200
NONE = len(WORDS)  # stands for the words before the first


class Trigrams:
    """A model, and the two phrases that come nearest to being in half of its replies."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng([seed, LENGTH])
        self.odds = 0.005 + 0.98 * self.random.dirichlet([0.35] * NONE, (NONE + 1, NONE + 1))
        self.replies = {
            "".join(WORDS[word] for word in words): self._probability((NONE, NONE, *words))
            for words in product(range(NONE), repeat=LENGTH)
        }
        phrases = ["".join(words) for n in (2, 3) for words in product(WORDS, repeat=n)]
        self.bans = sorted(phrases, key=lambda phrase: abs(self._share(phrase) - 0.5))[:2]

    def exact(self) -> dict[str, float]:
        left = {r: p for r, p in self.replies.items() if not any(ban in r for ban in self.bans)}
        total = sum(left.values())
        return {reply: p / total for reply, p in left.items()}

    def sample(self, **options: int) -> tuple[list[str], float]:
        """Returns replies under the bans, and the model steps that a token took."""
        vocabulary = toy_vocabulary(*WORDS)
        first = len(vocabulary) - len(WORDS)

        def script(tokens: list[int]) -> np.ndarray:
            before = (NONE, NONE, *(token - first for token in tokens[1:]))[-2:]
            return np.append(np.full(first, -np.inf), np.log(self.odds[before]))

        bans = [ban.strip() for ban in self.bans]
        with scripted_model(vocabulary, script) as model:
            made = model.complete(
                ">", bad_words=bans, max_tokens=LENGTH, n=SAMPLES, seed=1, **options
            )
            steps = 1 + model.engine.tokens_read / SAMPLES  # the replies share the prompt's step
        return [reply.text for reply in made], steps / LENGTH

    def _probability(self, words: tuple[int, ...]) -> float:
        return float(np.prod([self.odds[words[at : at + 3]] for at in range(LENGTH)]))

    def _share(self, phrase: str) -> float:
        return sum(p for reply, p in self.replies.items() if phrase in reply)


def divergence(samples: list[str], exact: dict[str, float]) -> float:
    shares = {reply: count / len(samples) for reply, count in Counter(samples).items()}
    return sum(share * np.log(share / exact[reply]) for reply, share in shares.items())


def measure(**options: int) -> tuple[float, float]:
    """Returns the mean excess divergence, and the mean steps a token."""
    results = []
    for model in map(Trigrams, range(MODELS)):
        exact, (samples, steps) = model.exact(), model.sample(**options)
        ideal = list(model.random.choice(list(exact), SAMPLES, p=list(exact.values())))
        results.append((divergence(samples, exact) - divergence(ideal, exact), steps))
    return tuple(np.mean(results, axis=0))


def excess_kl(_: Setup) -> None:
    print()
    row("Rewind", "Excess KL", "Steps a token")
    for lookback in (0, 4):
        row(f"`lookback` {lookback}", *(f"{figure:.2f}" for figure in measure(lookback=lookback)))
