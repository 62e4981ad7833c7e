"""Reads a GGUF file's metadata. `gguf.GGUFReader` takes 100 times as long over a vocabulary."""

import mmap
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from logitsmith.errors import DAMAGED, ModelError

_MAGIC = b"GGUF"
_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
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
        self._at = 0

    def metadata(self) -> dict[str, Any]:
        magic, version, _tensors, count = self._unpack("4sIQQ")
        if magic != _MAGIC or version not in (2, 3):
            raise ValueError("not a little-endian GGUF of version 2 or 3")
        return {self._strings(1)[0]: self._values(self._unpack("I")[0], 1)[0] for _ in range(count)}

    def _values(self, kind: int, count: int) -> list[Any]:
        if kind == _STRING:
            return self._strings(count)
        if kind == _ARRAY:
            return [self._values(*self._unpack("IQ")) for _ in range(count)]
        return list(self._unpack(f"{count}{_NUMBERS[kind]}"))

    def _strings(self, count: int) -> list[str]:
        data, end, length_at = self._data, self._at, _LENGTH.unpack_from
        strings = [
            data[(start := end + 8) : (end := start + length_at(data, end)[0])]
            for _ in range(count)
        ]
        self._at = end
        return [string.decode("utf-8", "replace") for string in strings]

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        shape = struct.Struct("<" + layout)
        values = shape.unpack_from(self._data, self._at)
        self._at += shape.size
        return values
