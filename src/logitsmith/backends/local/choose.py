"""Scores whole options as continuations of one prompt."""

import math
from collections.abc import Sequence

import numpy as np

from logitsmith.arrays import Ids, Logits
from logitsmith.backends.backend import Emit
from logitsmith.backends.local.job import LocalJob, Task
from logitsmith.backends.options import checked_options, decision, of_rules
from logitsmith.errors import LogitsmithError
from logitsmith.pacing import paced
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.sampling.candidates import log_sum_exp
from logitsmith.text import utf8
from logitsmith.text.folding import in_word
from logitsmith.vocab.fragments import characters_of
from logitsmith.vocab.table import TokenTable, per_vocabulary


class ChooseJob(LocalJob):
    """Reads the prompt once, and then each option after it. A banned option gets probability 0."""

    def __init__(
        self,
        prompt: list[int],
        options: object,
        constraints: Constraints,
        *,
        chat: bool,
        spaced: bool,
    ) -> None:
        """In a `chat` an end token must follow an option. `spaced` also tries it after a space."""
        vocabulary = constraints.vocabulary
        self._scorings: dict[str, list[_Scoring]] = {}
        for option in paced(checked_options(options, spaced)):
            self._scorings[option] = []
            if constraints.matcher.banned_in(option):
                continue
            ending = _ending_of(option, vocabulary, chat=chat)
            bare = option.lstrip(" ")
            spellings = [bare, " " + bare] if spaced else [option]
            for ids in map(vocabulary.encode, spellings):
                if constraints.tokens.allowed[ids].all():
                    self._scorings[option].append(_Scoring(prompt, ids, ending))
        everything = [scoring for group in self._scorings.values() for scoring in group]
        banned = [option for option, group in self._scorings.items() if not group]
        self.notices = of_rules(constraints.rules, self._scorings, banned)
        self.length = len(prompt) + max(scoring.length for scoring in everything)
        super().__init__([_FirstTokens(prompt, everything)], False, prompt_tokens=len(prompt))

    def end(self, error: LogitsmithError | None = None) -> None:
        scores = {
            option: np.logaddexp.reduce([scoring.total for scoring in group], initial=-np.inf)
            for option, group in self._scorings.items()
        }
        total = np.logaddexp.reduce(list(scores.values()))
        shares = {option: math.exp(score - total) for option, score in scores.items()}
        self.decision = decision(shares, math.exp(total), self.notices)
        super().end(error)


class _FirstTokens(Task):
    """The task that reads the prompt, and scores each option's first token."""

    def __init__(self, prompt: list[int], scorings: list["_Scoring"]) -> None:
        self.tokens: Ids = np.array(prompt, np.intp)
        self.wanted = len(prompt) - 1
        self.prompt_length = len(prompt)
        self.settled = len(prompt)
        self._scorings = scorings

    def take(self, rows: Logits, emit: Emit, *, may_defer: bool = False) -> Sequence[Task]:
        total = log_sum_exp(rows[0])
        for scoring in self._scorings:
            scoring.score(rows[0], total)
        return [scoring for scoring in self._scorings if scoring.wanted < len(scoring.tokens)]


class _Scoring(Task):
    """The task that scores one spelling of an option, followed by any of the `ending` tokens."""

    def __init__(self, prompt: list[int], ids: list[int], ending: Ids | None) -> None:
        self.length = len(ids)
        self.total = 0.0
        self.wanted = len(prompt) - 1
        self._sequence: Ids = np.array(prompt + ids, np.intp)
        self.tokens = self._sequence[:-1] if ending is None else self._sequence
        self.prompt_length = len(prompt)
        self.settled = len(self.tokens)
        self._ending = ending

    def take(self, rows: Logits, emit: Emit, *, may_defer: bool = False) -> Sequence[Task]:
        for row in rows:
            self.score(row, log_sum_exp(row))
        return (self,) if self.wanted < len(self.tokens) else ()

    def score(self, row: Logits, row_total: float) -> None:
        """Adds the logprob of the next token, or after the last one, that of any ending."""
        self.wanted += 1
        following = self._sequence[self.wanted : self.wanted + 1]
        if not len(following) and self._ending is not None:
            following = self._ending[self._ending < len(row)]
        self.total += log_sum_exp(row[following]) - row_total


def _ending_of(option: str, vocabulary: TokenTable, *, chat: bool) -> Ids | None:
    """Returns the tokens that may follow an option, or None if any may."""
    if chat:
        return vocabulary.ends
    return _word_enders(vocabulary) if in_word(option[-1]) else None


@per_vocabulary
def _word_enders(vocabulary: TokenTable) -> Ids:
    """Returns the tokens that do not continue a word."""
    tokens = characters_of(vocabulary)
    continues = np.array([bool(body) and in_word(body[0]) for body in tokens.bodies])
    for token, head, body, tail in tokens.fragments:
        if tail and not (head or body):  # judged by the first character that it could become
            continues[token] = in_word(chr(min(utf8.completions(tail).start, 0x10FFFF)))
    return np.flatnonzero(~continues)
