"""Edits one row of logits in place."""

import math
import threading
from collections.abc import Sequence

import numpy as np

from logitsmith.arrays import Ids, Logits, Mask
from logitsmith.errors import GenerationError
from logitsmith.rules.compiled.token_rules import TokenRules

_SAMPLE_STRIDE = 4099
_buffers = threading.local()


def add_biases(
    rules: TokenRules,
    raw: Logits,
    logits: Logits,
    generated: Sequence[int],
    pending: bytes,
    with_bans: bool = False,
) -> None:
    """Writes the model's `raw` logits, under the rules' biases, to `logits`.

    Where no bytes are `pending`, `with_bans` applies `unbanned` in the same pass.
    """
    bias = rules.masked_bias if with_bans else rules.bias
    np.add(raw, bias, out=logits)
    if len(rules.fixed_ids):
        logits[rules.fixed_ids] = rules.fixed_values + bias[rules.fixed_ids]
    if rules.boosts:
        for token, value in rules.boosts.due(generated).items():
            logits[token] += value
    if pending:  # a negative bias is left to `CharacterFilter.effect_on_split`
        continuations = rules.characters.continuations(pending)
        logits[continuations.ids] += np.maximum(continuations.bias, 0)


def unbanned(rules: TokenRules, pending: bytes) -> Mask:
    """Returns the tokens that may be drawn after some `pending` bytes of a character, or none.

    Inside a character, tokens that make it a banned one stay: drawing one causes a rewind.
    """
    if not pending:
        return rules.mask
    continues = np.zeros_like(rules.allowed)
    continues[rules.characters.continuations(pending).ids] = True
    return continues & rules.allowed


def fitted(raw: Logits, size: int) -> Logits:
    """Returns the model's logits, cut or padded to the vocabulary's size."""
    if len(raw) < size:
        raw = np.pad(raw, (0, size - len(raw)), constant_values=-np.inf)
    return raw[:size]


def scratch_row(size: int) -> Logits:
    """Returns a row that this thread's next call gets again."""
    row: Logits | None = getattr(_buffers, "logits", None)
    if row is None or len(row) != size:
        row = np.empty(size, np.float32)
        _buffers.logits = row
    return row


def keep_only(tokens: Ids, logits: Logits) -> None:
    kept = logits[tokens]
    logits.fill(-np.inf)
    logits[tokens] = kept


def keep_allowed(allowed: Mask, logits: Logits) -> None:
    """Works on whichever tokens are fewer, which is several times as quick as a masked write."""
    if 2 * np.count_nonzero(allowed) < len(allowed):
        keep_only(allowed.nonzero()[0], logits)
    else:
        logits[(~allowed).nonzero()[0]] = -np.inf


def hold_off(tokens: Ids, logits: Logits) -> None:
    """Bans the tokens, unless nothing else is allowed."""
    before = logits[tokens]
    logits[tokens] = -np.inf
    if not any_left(logits):
        logits[tokens] = before


def any_left(logits: Logits) -> bool:
    """Looks at a few logits first, which nearly always settles it. Raises if they are NaN."""
    for part in (logits[::_SAMPLE_STRIDE], logits):
        peak = part[part.argmax()]
        if not peak < math.inf:
            raise GenerationError("The model's logits are not finite. Its weights may be damaged.")
        if peak > -math.inf:
            return True
    return False
