"""Scores whole options as continuations of one prompt."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from logitsmith import utf8
from logitsmith.arrays import Ids, Logits, Mask
from logitsmith.backends.local.job import Emit, Job, Task
from logitsmith.decoding.plan import Prompt
from logitsmith.decoding.reply import Decision
from logitsmith.errors import Notice, RequestError, blame, listed, quote
from logitsmith.matching.folding import in_word
from logitsmith.pacing import paced
from logitsmith.rules.compiled.constraints import Controls
from logitsmith.rules.violations import violations
from logitsmith.sampling.candidates import log_sum_exp
from logitsmith.vocab.table import TokenTable, check_text


class Ballot:
    """Run `job`, then read `decision()`."""

    def __init__(
        self, prompt: Prompt, options: object, controls: Controls, *, chat: bool, spaced: bool
    ) -> None:
        """`spaced` also scores each option after a space. Options that `controls` ban get 0."""
        vocabulary = controls.vocabulary
        self._scorings: dict[str, list[_Scoring]] = {}
        with blame("options"):
            for option in paced(_checked(options, spaced)):
                texts = [option.lstrip(" "), " " + option.lstrip(" ")] if spaced else [option]
                spellings = [] if violations(controls.rules, option) else texts
                ending = _ending(option, vocabulary, chat)
                self._scorings[option] = [
                    _Scoring(prompt.ids, ids, ending)
                    for ids in map(vocabulary.encode, spellings)
                    if controls.allowed[ids].all()
                ]
            everything = [scoring for group in self._scorings.values() for scoring in group]
            if not everything:
                raise RequestError("the server's rules ban every option. Offer another.")
        self.notices = _notices(controls, [o for o, group in self._scorings.items() if not group])
        self.longest = max(scoring.length for scoring in everything)
        self.job = Job([_Reading(prompt.ids, everything)], len(prompt.ids))

    def decision(self) -> Decision:
        scores = [
            np.logaddexp.reduce([scoring.total for scoring in group], initial=-np.inf)
            for group in self._scorings.values()
        ]
        total = np.logaddexp.reduce(scores)
        shares = {o: math.exp(s - total) for o, s in zip(self._scorings, scores, strict=True)}
        return Decision(max(shares, key=shares.__getitem__), shares, math.exp(total), self.notices)


class _Reading:
    def __init__(self, prompt: list[int], scorings: list["_Scoring"]) -> None:
        self.tokens: Ids = np.array(prompt, np.intp)
        self.wanted = len(prompt) - 1
        self.prompt_length = self.settled = len(prompt)
        self._scorings = scorings

    def take(self, rows: Logits, emit: Emit) -> Sequence[Task]:
        total = log_sum_exp(rows[0])
        for scoring in self._scorings:
            scoring.score(rows[0], total)
        return [scoring for scoring in self._scorings if scoring.wanted < len(scoring.tokens)]


class _Scoring:
    """One spelling of an option, followed by any of the `ending` tokens."""

    def __init__(self, prompt: list[int], ids: list[int], ending: Ids | None) -> None:
        self.length = len(ids)
        self.total = 0.0
        self.wanted = len(prompt) - 1
        self._sequence: Ids = np.array(prompt + ids, np.intp)
        self.tokens = self._sequence[:-1] if ending is None else self._sequence
        self.prompt_length, self.settled = len(prompt), len(self.tokens)
        self._ending = ending

    def take(self, rows: Logits, emit: Emit) -> Sequence[Task]:
        for row in rows:
            self.score(row, log_sum_exp(row))
        return (self,) if self.wanted < len(self.tokens) else ()

    def score(self, row: Logits, row_total: float) -> None:
        self.wanted += 1
        following = self._sequence[self.wanted : self.wanted + 1]
        if not len(following) and self._ending is not None:
            following = self._ending[self._ending < len(row)]
        self.total += log_sum_exp(row[following]) - row_total


def _checked(options: object, spaced: bool) -> Sequence[str]:
    if isinstance(options, Iterable) and not isinstance(options, str | Mapping):
        options = list(options)
    if not isinstance(options, list) or not options:
        raise RequestError(f'give a list such as ["yes", "no"], not {quote(options)}.')
    seen = set()
    for option in options:
        if not isinstance(option, str) or not option.strip():
            raise RequestError(f"each option is a text that is not blank, unlike {quote(option)}.")
        check_text(option)
        if (key := option.lstrip(" ") if spaced else option) in seen:
            raise RequestError(f"{quote(option)} is there twice. Remove one.")
        seen.add(key)
    return options


def _ending(option: str, vocabulary: TokenTable, chat: bool) -> Ids | None:
    if chat:
        return np.array(sorted(vocabulary.end_ids), np.intp)
    if not in_word(option[-1]):
        return None
    return vocabulary.cache.get(
        "word_enders", lambda: np.flatnonzero(~_continue_words(vocabulary)), lambda ids: ids.nbytes
    )


def _continue_words(vocabulary: TokenTable) -> Mask:
    layout = utf8.layout_of(vocabulary)
    mask = np.array([bool(body) and in_word(body[0]) for body in layout.bodies])
    for token, head, body, tail in layout.fragments:
        if tail and not (head or body):  # judged by the first character that it could become
            mask[token] = in_word(chr(min(utf8.completions(tail).start, 0x10FFFF)))
    return mask


def _notices(controls: Controls, banned: list[str]) -> list[Notice]:
    notices = []
    if banned:
        message = f"The server's rules ban {listed(banned)}, so its probability is 0."
        notices.append(Notice("option_banned", "options", message))
    if any(rule.action not in ("ban", "only") for rule in controls.rules):
        message = "choose gives the model's own probabilities; the server's biases are not applied."
        notices.append(Notice("biases_unused", "rules", message))
    return notices
