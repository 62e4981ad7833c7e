"""The part of the rules that a static request to another API can carry."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, TypedDict

import numpy as np

from logitsmith.arrays import Ids
from logitsmith.errors import RequestError, quote, suggestion
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.markers import markers_of
from logitsmith.rules.compiled.spellings import usual_spellings
from logitsmith.rules.compiled.whole_reply import with_prose_as_whole_reply
from logitsmith.rules.reports import static
from logitsmith.rules.values import MAX_BIAS

# vLLM takes 128 sequences of 1,024 tokens in all, and makes up to two sequences of each word.
_BAD_WORDS = 64
_BAD_WORD_TOKENS = 1024


class Loss(TypedDict):
    """Something that a rule asks for and the target cannot do."""

    rule: int  # its position among the rules, from 0
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Export:
    """Rules as fields of a request to another API.

    Attributes:
        fields: What to add to the request.
        losses: What those do not enforce, each with `rule` (its position), `code` and `message`.
    """

    fields: dict[str, Any]
    losses: list[Loss]


class Target(NamedTuple):
    """What an API's `logit_bias` can hold."""

    cap: int | None  # on the entries of one field
    largest: float  # bias
    whole_numbers: bool = False


TARGETS = {
    "openai": Target(300, MAX_BIAS, whole_numbers=True),
    "llama.cpp": Target(None, math.inf),
    "vllm": Target(1024, MAX_BIAS),
}


def export(
    constraints: Constraints, target: str, allow_loss: bool, max_entries: int | None
) -> Export:
    """Does the work of `CompiledRules.export`."""
    if not isinstance(target, str) or target not in TARGETS:
        raise RequestError(f"There is no target {quote(target)}. {suggestion(target, TARGETS)}")
    if max_entries is not None and (type(max_entries) is not int or max_entries < 1):
        raise RequestError(f"max_entries must be 1 or more, not {quote(max_entries)}.")
    rules = with_prose_as_whole_reply(constraints.rules, "An export")
    if rules is not constraints.rules:
        constraints = Constraints(rules, constraints.vocabulary)
    constraints.check_first_token(constraints.vocabulary.ordinary_or_end)
    made = _Exporter(constraints, target, max_entries).run()
    if made.losses and not allow_loss:
        shown = [f"Rule {loss['rule']}: {loss['message']}" for loss in made.losses[:3]]
        more = f" ({len(made.losses) - 3:,} more.)" if len(made.losses) > 3 else ""
        raise RequestError(
            f"{target} cannot enforce all of these rules. {' '.join(shown)}{more} To export the "
            "rest, pass allow_loss=True (--allow-loss).",
            code="lossy_export",
        )
    return made


def llama_cpp_pairs(biases: Iterable[tuple[int, float]]) -> list[list[int | float]]:
    """Returns ids and their biases as llama.cpp's `logit_bias` has them, where false is a ban."""
    return [[token, False if value == -math.inf else value] for token, value in biases]


class _Exporter:
    """Sums the rules into one bias for each token, and fits that to a target."""

    def __init__(self, constraints: Constraints, name: str, max_entries: int | None) -> None:
        vocabulary = constraints.vocabulary
        self._rules = constraints.rules
        self._tokens = constraints.tokens
        self._vocabulary = vocabulary
        self._name = name
        self._target = TARGETS[name]
        self._cap = max_entries or self._target.cap or len(vocabulary)
        self._parts = [static.as_static(rule, vocabulary) for rule in self._rules]
        self._losses: list[Loss] = []
        self._bias = np.zeros(len(vocabulary))
        for index, (ids, shifts, losses) in enumerate(self._parts):
            self._bias[ids] += shifts
            self._losses += (Loss(rule=index, code=code, message=text) for code, text in losses)

    def run(self) -> Export:
        fields = self._allow_list() if self._tokens.has_allow_list else {}
        self._fit_values()
        ids = np.flatnonzero(self._bias)
        if len(ids) > self._cap:
            # The rarest are left out: BPE numbers its tokens in the order of their frequency.
            cause = f"{len(ids):,} entries pass the cap of {self._cap:,} (max_entries)."
            self._lose(ids[self._cap :], "too_many_entries", f"of its tokens are left out: {cause}")
        fields |= self._logit_bias(ids[: self._cap])
        if self._name == "vllm" and (words := self._bad_words()):
            fields["bad_words"] = words
        return Export(fields, sorted(self._losses, key=lambda loss: loss["rule"]))

    def _allow_list(self) -> dict[str, Any]:
        """Names the few tokens that are allowed, where the many that are not would not fit."""
        bias = self._bias
        exists = np.array([bool(piece) for piece in self._vocabulary.pieces])
        bias[~exists] = 0
        is_banned = bias == -np.inf
        allowed = np.flatnonzero(exists & ~is_banned)
        if self._name == "llama.cpp" or len(allowed) > min(self._cap, int(is_banned.sum())):
            return {}
        bias[is_banned] = 0
        if self._name == "vllm":
            return {"allowed_token_ids": allowed.tolist()}
        # A marker that the list does not name is spared, but must not be pushed.
        selected = self._tokens.selected
        named = {i for rule in selected if rule.action == "only" for i in selected[rule].tolist()}
        allowed = np.setdiff1d(allowed, [*markers_of(self._vocabulary).keys() - named])
        bias[allowed] += MAX_BIAS - bias[allowed].max(initial=0)
        bias[self._tokens.spared_ends] = 0  # a chat ends with a token that is not public
        message = (
            "The allow-list became a bias of 100 on its tokens. The reply cannot end by itself, "
            "so set max_tokens."
        )
        for index, rule in enumerate(self._rules):
            if rule.action == "only":
                self._losses.append(Loss(rule=index, code="only_as_bias", message=message))
        return {}

    def _fit_values(self) -> None:
        """Clamps and rounds the biases to the numbers that the target takes."""
        bias = self._bias
        largest = self._target.largest
        bias[:] = bias.round(6)
        beyond = np.flatnonzero(np.isfinite(bias) & (np.abs(bias) > largest))
        bias[beyond] = np.copysign(largest, bias[beyond])
        self._lose(beyond, "clamped", "of its tokens have biases that add up to beyond ±100.")
        if self._target.whole_numbers:
            rounded = np.copysign(np.ceil(np.abs(bias)), bias)
            message = "of its biases were rounded away from zero to whole numbers."
            self._lose(np.flatnonzero(rounded != bias), "rounded", message)
            bias[:] = rounded

    def _logit_bias(self, ids: Ids) -> dict[str, Any]:
        pairs = zip(ids.tolist(), self._bias[ids].tolist(), strict=True)
        if self._name == "llama.cpp":
            return {"logit_bias": llama_cpp_pairs(pairs)}
        number = int if self._target.whole_numbers else float
        return {"logit_bias": {str(i): number(max(value, -MAX_BIAS)) for i, value in pairs}}

    def _bad_words(self) -> list[str]:
        """Returns as many banned spellings as vLLM's `bad_words` holds."""
        owners = dict(self._banned_spellings())
        words = list(owners)
        if len(words) > _BAD_WORDS:  # single tokens are in logit_bias already
            ids_of = self._vocabulary.ids_of
            words = [w for w in words if not (ids_of(w.encode()) and ids_of(f" {w}".encode()))]
        encode = self._vocabulary.encode
        sizes = (len(encode(word)) + len(encode(f" {word}")) + 2 for word in words[:_BAD_WORDS])
        count = sum(total <= _BAD_WORD_TOKENS for total in accumulate(sizes))
        for index in dict.fromkeys(owners[word] for word in words[count:]):
            message = f"Spellings are left out of bad_words, which is full with {count} of them."
            self._losses.append(Loss(rule=index, code="too_many_entries", message=message))
        return words[:count]

    def _banned_spellings(self) -> Iterator[tuple[str, int]]:
        """Yields each usual spelling of what is kept out, with the position of its rule."""
        for index, rule in enumerate(self._rules):
            if not rule.keeps_out():
                continue
            # vLLM strips the spaces before a word, which would widen a substring such as " a".
            texts = (*rule.words, *(text for text in rule.substrings if not text[0].isspace()))
            for text in texts:
                for spelling in usual_spellings(text, exact=rule.exact, word=True):
                    yield spelling.lstrip(), index

    def _lose(self, ids: Ids, code: str, message: str) -> None:
        """Records a loss for each rule that reaches one of the tokens."""
        if not len(ids):
            return
        lost = np.zeros(len(self._bias), np.bool_)
        lost[ids] = True
        for index, part in enumerate(self._parts):
            if count := int(lost[part.ids].sum()):
                self._losses.append(Loss(rule=index, code=code, message=f"{count:,} {message}"))
