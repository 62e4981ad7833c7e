"""Chooses how many slots a model gets, and how long they are, by the memory at hand."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from logitsmith.engines.engine import DEFAULT_PARALLEL, Resources

LONGEST_CONTEXT = 32_768  # by default
_FOR_AGENTS = 16_384  # an agent's first message alone takes about 12,000 tokens
_SHORT_CONTEXTS = (8192, 4096)
_UNKNOWN_MEMORY = 8 << 30
# The bytes for one number in the cache. The quantized types have a scale for each 32.
_BYTES = {"f32": 4, "q8_0": 1.07, "q5_1": 0.75, "q5_0": 0.69, "q4_1": 0.63, "q4_0": 0.57}
_BYTES["iq4_nl"] = _BYTES["q4_0"]


class Size(NamedTuple):
    """A number of slots, and each one's context."""

    slots: int
    context: int


def sizes_to_try(resources: Resources, trained: int, token_bytes: float, spare: int) -> list[Size]:
    """Returns the best that fits its share of the `spare` memory, and smaller ones after it.

    Those are for a GPU that has less. What the user has set is never changed, and slots are given
    up before the context falls below what an agent needs.

    >>> [sizes_to_try(Resources(), 131_072, 1 << 17, gigabytes << 30)[0] for gigabytes in (64, 4)]
    [Size(slots=4, context=32768), Size(slots=1, context=16384)]
    """
    most = resources.parallel or DEFAULT_PARALLEL
    if resources.context:
        return [Size(most, resources.context)]
    counts = [most] if resources.parallel else [most, most // 2, 1]
    sizes = [
        Size(most, LONGEST_CONTEXT),
        *(Size(count, _FOR_AGENTS) for count in counts),
        *(Size(counts[-1], context) for context in _SHORT_CONTEXTS),
    ]
    sizes = list(dict.fromkeys(Size(slots, min(context, trained)) for slots, context in sizes))

    def fits(size: Size) -> bool:
        share = 1 / 4 if size.context > _FOR_AGENTS else 1 / 2
        return size.slots * size.context * token_bytes <= share * spare

    fitting = list(filter(fits, sizes))
    return fitting or sizes[-1:]


def cache_bytes_per_token(metadata: dict[str, Any], cache_type: str | None) -> float:
    """Reads a GGUF's metadata. For a model with sliding windows or states, this is too many."""

    def value(name: str, default: int = 0) -> Any:
        return metadata.get(f"{metadata.get('general.architecture')}.{name}", default)

    def largest(name: str, default: int = 0) -> int:
        given = value(name, default)
        return int(max(given, default=0) if isinstance(given, list) else given)

    heads = largest("attention.head_count")
    usual_length = largest("embedding_length") // heads if heads else 0
    lengths = [largest(f"attention.{part}_length", usual_length) for part in ("key", "value")]
    cached_heads = value("attention.head_count_kv", heads)  # a list has them for each layer
    if not isinstance(cached_heads, list):
        cached_heads = [cached_heads] * largest("block_count")
    return float(sum(cached_heads) * sum(lengths) * _BYTES.get(cache_type or "", 2))


def total_memory(root: Path = Path("/sys/fs/cgroup")) -> int:
    """Returns the machine's bytes, or a container's limit under cgroups 2 or 1 if that is less."""
    found = []
    with suppress(AttributeError, OSError, ValueError):
        found.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            found.append(int((root / name).read_text()))
    return min(found, default=_UNKNOWN_MEMORY)
