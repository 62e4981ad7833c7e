"""A batch's output file, which is also its record of what has been done."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from logitsmith.atomic import atomic_write
from logitsmith.errors import RequestError, quote
from logitsmith.server.batch.lines import CustomId
from logitsmith.server.http.encoding import to_json
from logitsmith.server.reader import Json

_LOG = logging.getLogger("logitsmith")
_OPENING = b'{"id":"batch_req_'  # of every line that is written here
_ELSEWHERE = "Name another output file, or delete this one to start again"


class Output(NamedTuple):
    """The file, open at its end, and the `custom_id` of each request that it has an answer to."""

    file: BinaryIO
    answered: set[CustomId]

    def add(self, line: Json) -> None:
        """Appends a line. Once this returns, the line survives a kill."""
        self.file.write(to_json(line) + b"\n")
        self.file.flush()


@contextmanager
def resumed(path: Path, ids: Mapping[CustomId, str]) -> Iterator[Output]:
    """Opens the output. Answers stay, while error lines and one that a kill cut short are removed.

    Args:
        path: The file, which need not exist.
        ids: By `custom_id`, the `id` that each request's answer has in this run.
    """
    if path.exists() and not path.is_file():
        raise RequestError(f"{path} is not a file. Name one, so that a run can be resumed.")
    path = path.resolve()
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        path.touch()
        lock.acquire()
    except Timeout:
        raise RequestError(f"Another batch is writing {path.name}. Wait for it to end.") from None
    except OSError as error:
        raise RequestError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        answered = _keep_answers(path, ids)
        with path.open("ab") as file:
            yield Output(file, answered)
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def _keep_answers(path: Path, ids: Mapping[CustomId, str]) -> set[CustomId]:
    """Removes all but the answers from the file, and returns the requests that are answered.

    The file changes only if all of it is understood.
    """
    answered = set()
    dropped = set()
    lacks_newline = False
    with path.open("rb") as file:
        for number, data in enumerate(file, 1):
            lacks_newline = not data.endswith(b"\n")
            line = _parsed(data)
            if line is None:
                # After a power cut, the rest of the line may be zeros.
                start = data[: len(_OPENING)].rstrip(b"\0")
                is_cut = lacks_newline and _OPENING.startswith(start)
                if data.strip() and not is_cut:
                    message = f"Line {number} of {path.name} is no batch output. {_ELSEWHERE}."
                    raise RequestError(message)
                dropped.add(number)
            elif line["error"]:
                if not data.startswith(_OPENING):
                    message = f"Line {number} of {path.name} is another program's. {_ELSEWHERE}."
                    raise RequestError(message)
                dropped.add(number)
            else:
                custom_id = line["custom_id"]
                if custom_id in ids and ids[custom_id] != line["id"]:
                    raise RequestError(
                        f"{path.name} answers {quote(custom_id)} for another request, model or "
                        f"rules. {_ELSEWHERE}; or delete its line {number}."
                    )
                answered.add(custom_id)
    if dropped or lacks_newline:
        with atomic_write(path) as draft, path.open("rb") as old, draft.open("wb") as new:
            for number, data in enumerate(old, 1):
                if number not in dropped:
                    new.write(data.rstrip(b"\n") + b"\n")
    if others := len(answered - ids.keys()):
        _LOG.warning("warning: %s also holds answers to other requests: %s.", path.name, others)
    return answered & ids.keys()


def _parsed(data: bytes) -> Json | None:
    """Returns a line of batch output, or None if the data is no such line."""
    try:
        line = json.loads(data)
    except (ValueError, RecursionError):
        return None
    match line:
        case {"id": str(), "custom_id": str() | int() | None, "response": _, "error": _}:
            return dict(line)
    return None
