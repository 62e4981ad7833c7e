"""Sets of characters, from a rule's `chars` and `classes`."""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

import numpy as np
import regex

from logitsmith.arrays import Mask
from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.text.utf8 import CODE_POINTS, code_points

NOT_TEXT = regex.compile(r"[\ud800-\udfff]|\p{M}{256}")  # normalising that many is quadratic

_PICTOGRAPHS = r"[\p{Extended_Pictographic}--[©®™]]"
_EMOJI = (
    rf"[{_PICTOGRAPHS}\p{{Regional_Indicator}}\p{{Emoji_Modifier}}"
    r"\U000e0020-\U000e007f\u20e3\ufe0f]"
)
_NAMED = {"ascii": r"[\x00-\x7f]", "digits": r"[\p{Nd}\p{No}]", "emoji": _EMOJI}
# Allowing or boosting digits means 0 to 9, and boosting emoji does not mean their invisible parts.
_KEPT = _NAMED | {"digits": "[0-9]"}
_FAVOURED = _KEPT | {"emoji": _PICTOGRAPHS}
_SHARED_BY_SCRIPTS = rf"[[\p{{Script=Common}}\p{{Script=Inherited}}]--{_EMOJI}]"
_PROPERTY_NAME = regex.compile(r"[A-Za-z][A-Za-z0-9_ =:.&-]{0,63}")
_CLUSTER = regex.compile(r"[\r\n]|\X")


def check_class(name: str) -> None:
    """Raises unless the name is one of ours, a Unicode script or a Unicode property."""
    if name.lower() not in _NAMED and not _is_property(name):
        raise RequestError(
            f"unknown class {quote(name)}. Use ascii, digits, emoji, a Unicode script (Han for "
            "Chinese, Hiragana, Hangul, Cyrillic) or a Unicode property (Nd, Punctuation)."
        )


def to_bias(chars: Iterable[str], classes: Iterable[str], *, upwards: bool) -> Mask:
    """The code points that a bias selects. A ban selects those of a bias downwards."""
    return _union(singles(chars), _patterns(classes, _FAVOURED if upwards else _NAMED))


def to_keep(chars: tuple[str, ...], classes: tuple[str, ...]) -> Mask:
    """The code points that an `only` rule leaves."""
    kept = _union(singles([*chars, *"".join(clusters(chars))]), _patterns(classes, _KEPT))
    if any(_is_property(f"Script={name}") for name in classes):
        kept |= _union((), [_SHARED_BY_SCRIPTS])
    return kept


@cache
def assigned() -> Mask:
    """The code points that Unicode has given a character. Callers share the array."""
    return _union((), [r"[^\p{Cn}\p{Cs}]"])


def singles(chars: Iterable[str]) -> list[str]:
    """The spellings of these characters that take one code point."""
    return [form for cluster in _split(chars) for form in _forms(cluster) if len(form) == 1]


def sequences(chars: Iterable[str]) -> list[str]:
    """The spellings that take several code points: clusters, and decomposed letters."""
    return [form for cluster in _split(chars) for form in _forms(cluster) if len(form) > 1]


def clusters(chars: Iterable[str]) -> list[str]:
    """The characters that no one code point can spell, such as a flag."""
    return [c for c in _split(chars) if all(len(form) > 1 for form in _forms(c))]


def _split(chars: Iterable[str]) -> Iterable[str]:
    return paced(dict.fromkeys(c for text in chars for c in _CLUSTER.findall(text)), 1024)


def _forms(cluster: str) -> Iterable[str]:
    composed = unicodedata.normalize("NFC", cluster)
    return dict.fromkeys((cluster, composed, unicodedata.normalize("NFD", cluster)))


def _patterns(classes: Iterable[str], named: dict[str, str]) -> Iterator[str]:
    return (named.get(name.lower(), rf"\p{{{name}}}") for name in classes)


def _is_property(name: str) -> bool:
    try:
        return bool(_PROPERTY_NAME.fullmatch(name) and regex.compile(rf"\p{{{name}}}"))
    except regex.error:
        return False


def _union(chars: Iterable[str], patterns: Iterable[str]) -> Mask:
    mask = np.zeros(CODE_POINTS, np.bool_)
    mask[code_points("".join(chars))] = True
    for pattern in paced(set(patterns)):
        for start, end in _ranges(pattern):
            mask[start:end] = True
    return mask


@lru_cache(maxsize=64)
def _ranges(pattern: str) -> list[tuple[int, int]]:
    everything = np.arange(CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return [run.span() for run in regex.finditer(f"(?V1){pattern}+", everything)]
