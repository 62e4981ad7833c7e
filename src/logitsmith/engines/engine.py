"""The seam between logitsmith and whatever runs the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from logitsmith.arrays import Ids, Logits
from logitsmith.engines.cores import usable_cores
from logitsmith.errors import RequestError, quote, suggestion

BATCH_TOKENS = 512  # the most that one `decode` is given
BATCH_ROWS = 64  # the most rows of logits that it is asked for, unless there are more slots
DEFAULT_PARALLEL = 4
DEFAULT_CACHE_RAM = 2048  # MiB
ENGINES = ("llama.cpp", "transformers")
CACHE_TYPES = ("f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl")


Meanwhile = Callable[[], None]


class Feed(NamedTuple):
    """Tokens to append to one slot."""

    slot: int
    start: int  # how many tokens the slot holds already
    tokens: Ids
    rows: int  # logits are wanted after this many of the last tokens


@dataclass(frozen=True, eq=False, slots=True)
class SavedCache:
    """A slot's cache, copied into main memory.

    A partial one is a checkpoint. It has only what cannot be cropped: sliding windows and
    recurrent states. The rest must still be in the slot that it is restored to.
    """

    length: int  # in tokens
    partial: bool
    nbytes: int
    data: Any


class Engine(Protocol):
    """A model with `slots` caches of up to `context` tokens each. One thread uses it.

    After any method has raised, the slots that it wrote to must be cropped to 0.
    """

    slots: int
    context: int
    trained_context: int  # past this length, the model's output is unreliable
    width: int  # of a row of logits
    needs_checkpoints: bool  # whether `crop` can refuse
    crops_recent: bool  # if so, whether it can usually still take back the last few tokens
    is_async: bool  # whether a step goes on by itself once it is launched, as on a GPU
    device: str  # what runs the model, for people

    def decode(self, feeds: Sequence[Feed], meanwhile: Meanwhile | None = None) -> list[Logits]:
        """Returns a (rows, width) array for each feed, which is valid until the next call.

        It calls `meanwhile` once the step has been launched. That must not use the engine.
        """

    def crop(self, slot: int, length: int) -> bool:
        """Keeps the first `length` tokens, or returns False and changes nothing. 0 always works."""

    def copy(self, source: int, target: int) -> None:
        """Makes the target slot hold what the source does."""

    def state_bytes(self, slot: int, *, partial: bool) -> int:
        """Returns the size that `save` would give, without copying anything."""

    def save(self, slot: int, *, partial: bool) -> SavedCache:
        """Copies the cache of a slot that is not empty."""

    def restore(self, slot: int, state: SavedCache) -> None:
        """Makes the slot hold the state's tokens. For a checkpoint, it must begin with them."""

    def close(self) -> None:
        """Frees the model."""


@dataclass(frozen=True, slots=True)
class Resources:
    """What a model may use of the machine. `Model.load` describes the fields."""

    parallel: int | None = None
    context: int | None = None  # per slot
    threads: int | None = None
    gpu_layers: int = -1  # all
    engine: str | None = None
    cache_type: str | None = None
    cache_ram: int = DEFAULT_CACHE_RAM
    drafts: bool = True

    def __post_init__(self) -> None:
        for name, known in (("engine", ENGINES), ("cache_type", CACHE_TYPES)):
            value = getattr(self, name)
            if value is not None and value not in known:
                message = f"There is no {name} {quote(value)}. {suggestion(value, known)}"
                raise RequestError(message, param=name)
        bounds = {
            "parallel": (1, 256),
            "context": (8, 1 << 24),
            "threads": (1, 512),
            "gpu_layers": (-1, 1 << 16),
            "cache_ram": (0, 1 << 24),
        }
        for name, (low, high) in bounds.items():
            value = getattr(self, name)
            if value is None and name in ("parallel", "context", "threads"):
                continue
            if type(value) is not int or not low <= value <= high:
                message = f"{name} must be a whole number from {low} to {high}, not {quote(value)}."
                raise RequestError(message, param=name)

    def thread_count(self) -> int:
        """Returns how many threads to use, which by default is one for each usable core.

        More would crawl, as they spin while they wait.
        """
        return self.threads or usable_cores()
