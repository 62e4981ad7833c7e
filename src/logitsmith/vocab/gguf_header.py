"""Reads a GGUF file's metadata. `gguf.GGUFReader` takes 100 times as long over a vocabulary."""

import mmap
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from logitsmith.errors import DAMAGED, ModelError

_MAGIC = b"GGUF"
# GGUF's value types. Each type of number has its format for `struct`.
_STRING = 8
_ARRAY = 9
_NUMBERS = {
    0: "B",
    1: "b",
    2: "H",
    3: "h",
    4: "I",
    5: "i",
    6: "f",
    7: "?",
    10: "Q",
    11: "q",
    12: "d",
}
_LENGTH = struct.Struct("<Q")


def is_gguf(path: Path) -> bool:
    if path.suffix == ".gguf":
        return True
    with suppress(OSError), path.open("rb") as file:
        return file.read(4) == _MAGIC
    return False


def read_metadata(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _Reader(data).metadata()
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, OverflowError, RecursionError, struct.error) as error:
        raise ModelError(
            f"{path} is not a GGUF file, or is cut short or damaged. Download it again.",
            code=DAMAGED,
        ) from error


class _Reader:
    """A cursor in a GGUF file."""

    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._position = 0

    def metadata(self) -> dict[str, Any]:
        magic, version, _tensors, count = self._unpack("4sIQQ")
        if magic != _MAGIC or version not in (2, 3):
            raise ValueError("not a little-endian GGUF of version 2 or 3")
        metadata = {}
        for _ in range(count):
            (key,) = self._strings(1)
            (kind,) = self._unpack("I")
            (value,) = self._values(kind, 1)
            metadata[key] = value
        return metadata

    def _values(self, kind: int, count: int) -> list[Any]:
        if kind == _STRING:
            return self._strings(count)
        if kind == _ARRAY:
            return [self._array() for _ in range(count)]
        return list(self._unpack(f"{count}{_NUMBERS[kind]}"))

    def _array(self) -> list[Any]:
        kind, count = self._unpack("IQ")
        return self._values(kind, count)

    def _strings(self, count: int) -> list[str]:
        """Reads strings, each after 8 bytes of length. Local names keep the long loop quick."""
        data = self._data
        end = self._position
        unpack_length = _LENGTH.unpack_from
        strings = []
        for _ in range(count):
            start = end + 8
            end = start + unpack_length(data, end)[0]
            strings.append(data[start:end].decode("utf-8", "replace"))
        self._position = end
        return strings

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        shape = struct.Struct("<" + layout)
        values = shape.unpack_from(self._data, self._position)
        self._position += shape.size
        return values
