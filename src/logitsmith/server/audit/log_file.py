"""Appends whole lines to the audit log, on a thread of its own. No reply waits for the disk."""

import logging
import os
import stat
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Literal

from logitsmith.errors import RequestError

_LOG = logging.getLogger("logitsmith")
_STANDARD_OUTPUT = 1
_MOST_WAITING_BYTES = 64 << 20
_SECONDS_TO_CLOSE = 5


class AuditLog:
    """A file, or for the path "-" standard output. Any thread may use it.

    Attributes:
        lost_lines: Those that could not be written.
    """

    def __init__(self, path: Path) -> None:
        self.lost_lines = 0
        self._path = path
        try:
            self._descriptor = self._open()
        except OSError as error:
            raise RequestError(f"Cannot write the audit log {path}: {error.strerror}.") from None
        self._orders = SimpleQueue[bytes | Literal["reopen", "close"]]()
        self._lock = threading.Lock()  # for the counts
        self._waiting_bytes = 0
        self._is_failing = False
        self._is_in_line = False  # whether what has been written ends with a part of one
        self._thread = threading.Thread(target=self._run, name="logitsmith-audit", daemon=True)
        self._thread.start()

    def add(self, line: bytes) -> None:
        """Has a line written, unless too many are waiting for a disk or a pipe that is stuck."""
        with self._lock:
            has_room = self._waiting_bytes + len(line) <= _MOST_WAITING_BYTES
            if has_room:
                self._waiting_bytes += len(line)
        if has_room:
            self._orders.put(line)
        else:
            self._lose("it is too slow")

    def reopen(self) -> None:
        """Goes on in a new file, if the old one was moved away. A signal's handler may call it."""
        self._orders.put("reopen")

    def close(self) -> None:
        """Writes the lines that are waiting, if that takes no more than a few seconds."""
        self._orders.put("close")
        self._thread.join(_SECONDS_TO_CLOSE)

    def _open(self) -> int:
        if str(self._path) == "-":
            return os.dup(_STANDARD_OUTPUT)
        return os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def _run(self) -> None:
        self._is_in_line = self._ends_in_line()
        while True:
            order = self._orders.get()
            if isinstance(order, bytes):
                self._write(order)
                with self._lock:
                    self._waiting_bytes -= len(order)
            elif order == "reopen":
                self._reopen()
            else:
                os.close(self._descriptor)
                return

    def _reopen(self) -> None:
        try:
            descriptor = self._open()
        except OSError as error:
            _LOG.error("Cannot reopen %s: %s. The old file goes on.", self._path, error.strerror)
            return
        os.close(self._descriptor)
        self._descriptor = descriptor
        self._is_in_line = self._ends_in_line()

    def _ends_in_line(self) -> bool:
        """Whether a crash of the machine has left the file without its last line's end."""
        if str(self._path) != "-" and self._is_file():
            with suppress(OSError), self._path.open("rb") as file:
                file.seek(-1, os.SEEK_END)
                return file.read(1) != b"\n"
        return False

    def _is_file(self) -> bool:
        return stat.S_ISREG(os.fstat(self._descriptor).st_mode)

    def _write(self, line: bytes) -> None:
        """A line takes one call, which no other writer and no kill gets between."""
        data = b"\n" + line if self._is_in_line else line
        written = 0
        try:
            while written < len(data):
                written += os.write(self._descriptor, data[written:])
        except OSError as error:
            self._take_back(written)
            self._lose(error.strerror)
            return
        self._is_in_line = False
        if self._is_failing:
            self._is_failing = False
            _LOG.warning("The audit log is written again. It lacks %d lines.", self.lost_lines)

    def _take_back(self, written: int) -> None:
        """Removes the part of a line that a full disk had room for."""
        if not written:
            return
        try:
            end = os.lseek(self._descriptor, 0, os.SEEK_CUR)
            os.ftruncate(self._descriptor, end - written)
        except OSError:
            self._is_in_line = True

    def _lose(self, cause: str | None) -> None:
        with self._lock:
            self.lost_lines += 1
            is_new = not self._is_failing
            self._is_failing = True
        if is_new:
            _LOG.error("Cannot write the audit log: %s. Replies go on, unrecorded.", cause)
