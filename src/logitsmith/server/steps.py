"""Reads a `samplers` list that was written for another server."""

import re
from collections.abc import Mapping
from typing import Any

from logitsmith.errors import Notice, RequestError
from logitsmith.sampling.samplers import STEPS

_MOST_STEPS = 64
# Without underscores, which llama.cpp lets a name have, lack or spell as hyphens.
_NAMES = {name.replace("_", ""): name for name in STEPS} | {
    "typ": "typical_p",
    "typp": "typical_p",
    "typical": "typical_p",
    "temp": "temperature",
    "dynamictemperature": "temperature",
    "tfs": "tfs_z",
    "nucleus": "top_p",
    "quadratic": "smoothing",
    "quadraticsampling": "smoothing",
    "repetitionpenalty": "penalties",
    "presencepenalty": "penalties",
    "frequencypenalty": "penalties",
}
_LETTERS = {  # llama.cpp's short form, as in "edskypmxt"
    "e": "penalties",
    "d": "dry",
    "s": "top_n_sigma",
    "k": "top_k",
    "y": "typical_p",
    "p": "top_p",
    "m": "min_p",
    "x": "xtc",
    "t": "temperature",
    "a": "adaptive_p",
}
# Other servers' steps, each with the field that turns it on and the value that leaves it off.
_LACKING = {
    "epsilon_cutoff": ("epsilon_cutoff", 0),
    "eta_cutoff": ("eta_cutoff", 0),
    "encoder_repetition_penalty": ("encoder_repetition_penalty", 1),
    "no_repeat_ngram": ("no_repeat_ngram_size", 0),
    "skew": ("skew", 0),
}


def own_steps(given: object, body: Mapping[str, Any]) -> tuple[object, list[Notice]]:
    """Returns the list in our names, and warnings about what was left out of it.

    What it cannot read is returned as it is, for the check of the options to refuse.

    >>> own_steps("top-k;temp", {})[0], own_steps("kt", {})[0]
    (['top_k', 'temperature'], ['top_k', 'temperature'])
    """
    names = _split(given) if isinstance(given, str) else given
    if not isinstance(names, list) or len(names) > _MOST_STEPS:
        return names, []
    if not all(isinstance(name, str) for name in names):
        return names, []
    steps: list[str] = []
    messages = []
    for at, name in enumerate(names):
        step = _NAMES.get(_bare(name), name)
        if name in _LACKING:
            _refuse_if_on(name, body)
            messages.append(f"samplers lists {name}, which this server lacks. It was off anyway.")
        elif name == "mirostat":
            messages.append("samplers lists mirostat, which has no place there: it runs last.")
        elif step in steps and name not in names[:at]:
            messages.append(f"samplers lists {step} under two names. It runs once, at the first.")
        else:
            steps.append(step)
    return steps, [Notice("step_skipped", "samplers", message) for message in messages]


def _split(text: str) -> list[str]:
    if len(text) <= _MOST_STEPS and _bare(text) not in _NAMES and set(text) <= _LETTERS.keys():
        return [_LETTERS[letter] for letter in text]
    return [name for name in re.split(r"[;,\s]+", text, maxsplit=_MOST_STEPS + 1) if name]


def _bare(name: str) -> str:
    return re.sub("[-_]", "", name[:64].lower())


def _refuse_if_on(step: str, body: Mapping[str, Any]) -> None:
    field, off = _LACKING[step]
    if body.get(field) not in (None, off):
        message = f"samplers lists {step}, which this server lacks. Set {field} to {off}."
        raise RequestError(message, param=field, code="unsupported")
