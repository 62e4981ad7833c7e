"""Guards a file that a command writes, so that it takes no other file's place unasked."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from logitsmith.errors import RequestError


class OutputFile:
    """Make one before the work starts, and write the file inside `claimed`.

    A pipe or a device holds nothing that could be lost, so it needs no `--force`.
    """

    def __init__(self, path: Path, inputs: Iterable[str], *, force: bool) -> None:
        """Refuses a path that may not be written. Among the `inputs`, "-" is standard input."""
        self.path = path.expanduser()
        self._force = force
        mode = self._mode()
        if mode is not None and stat.S_ISDIR(mode):
            raise RequestError(f"{self.path} is a folder. Name a file.")
        if mode is None or not stat.S_ISREG(mode):
            return
        if any(map(self._is_same_as, inputs)):
            raise RequestError(
                f"Saving to {self.path} would overwrite one of the texts, which even --force does "
                "not do. Name another file."
            )
        if not force:
            raise self._exists()

    @contextmanager
    def claimed(self) -> Iterator[Path]:
        """Yields the path to write, unless a file has appeared there during the work."""
        mode = self._mode()
        is_pipe_or_device = mode is not None and not stat.S_ISREG(mode)
        if self._force or is_pipe_or_device:
            yield self.path
            return
        target = Path(os.path.realpath(self.path))  # a link may lead to a file that is yet to be
        try:
            target.touch(exist_ok=False)
        except FileExistsError:
            raise self._exists() from None
        except OSError as error:
            raise self._unwritable(error) from error
        try:
            yield self.path
        except BaseException:
            target.unlink(missing_ok=True)
            raise

    def _mode(self) -> int | None:
        """Returns the mode of what is at the path, or None if nothing is."""
        try:
            return self.path.stat().st_mode
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unwritable(error) from error

    def _is_same_as(self, name: str) -> bool:
        with suppress(OSError, ValueError):  # an input that cannot be read is reported later
            status = os.fstat(sys.stdin.fileno()) if name == "-" else Path(name).stat()
            return os.path.samestat(status, self.path.stat())
        return False

    def _exists(self) -> RequestError:
        return RequestError(
            f"{self.path} exists. If it is one of the texts, as after a wildcard, name the file to "
            "save before it. Otherwise name another file, or overwrite it with --force."
        )

    def _unwritable(self, error: OSError) -> RequestError:
        return RequestError(f"Cannot write {self.path}: {error.strerror}.")
