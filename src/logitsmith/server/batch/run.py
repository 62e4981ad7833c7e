"""Answers a batch's lines on a backend, and keeps all of its slots busy."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import NamedTuple, cast

from logitsmith.api.replies import Decision, Delta, Reply
from logitsmith.backends.backend import Backend, Event, Job
from logitsmith.errors import GenerationError, LogitsmithError, Notice
from logitsmith.server.audit.transcript import Transcript
from logitsmith.server.batch.lines import InputLine
from logitsmith.server.batch.waits import seconds_to_wait
from logitsmith.server.config import Config
from logitsmith.server.dialects.openai.chat import ChatExchange
from logitsmith.server.dialects.openai.completions import CompletionsExchange
from logitsmith.server.dialects.openai.responses import ResponsesExchange
from logitsmith.server.exchange import Exchange
from logitsmith.server.http.errors import status_of
from logitsmith.server.policies.policy import ServerPolicy
from logitsmith.server.reader import Json, Reader, decided

_LOG = logging.getLogger("logitsmith")
_EXCHANGES: dict[str, Callable[[Reader, Json], Exchange]] = {
    "/v1/chat/completions": ChatExchange,
    "/v1/completions": CompletionsExchange,
    "/v1/responses": ResponsesExchange,
}
_JOBS_A_SLOT = 2  # one runs and one waits, so that a slot is filled again at the next step
_MOST_FAILURES = 16  # in a row, that are not the fault of their lines
_MOST_WAITS = 8  # for one line, as the upstream asks for them

_Events = SimpleQueue[tuple["_RunningLine", Event]]


class Outcome(NamedTuple):
    """A line's response or error, with the replies and warnings in it."""

    line: InputLine
    transcript: Transcript
    result: Json | LogitsmithError
    replies: Sequence[Reply] = ()
    warnings: Sequence[Notice] = ()


@dataclass
class Summary:
    """The counts of a run. `cut` and `filtered` are of replies, and the others of lines."""

    total: int
    resumed: int
    answered: int = 0
    failed: int = 0
    cut: int = 0
    filtered: int = 0
    warnings: Counter[str] = field(default_factory=Counter)

    def add(self, outcome: Outcome) -> None:
        if isinstance(outcome.result, LogitsmithError):
            self.failed += 1
        else:
            self.answered += 1
        reasons = [reply.finish_reason for reply in outcome.replies]
        self.cut += reasons.count("length")
        self.filtered += reasons.count("content_filter")
        self.warnings.update({notice.code for notice in outcome.warnings})


def outcomes(
    backend: Backend, config: Config, policy: ServerPolicy, lines: Iterable[InputLine]
) -> Iterator[Outcome]:
    """Yields each line's outcome as it ends. Closing the iterator stops the work.

    Raises:
        GenerationError: The backend fails whatever it is asked, so going on would be of no use.
    """
    failures = 0
    for outcome in _as_they_end(backend, config, policy, iter(lines)):
        _record(config, outcome)
        yield outcome
        if not isinstance(outcome.result, LogitsmithError):
            failures = 0
        elif status_of(outcome.result) != 400:  # a 400 is the line's own fault
            failures += 1
        if failures == _MOST_FAILURES:
            raise GenerationError(
                f"Stopped after {failures} failures with no answer between them. Run it again to "
                f"go on. The last was: {outcome.result}"
            )


class _RunningLine:
    """One line on its way through the backend."""

    def __init__(self, reader: Reader, line: InputLine, events: _Events) -> None:
        """Starts the line's job. Its events go to a queue that all lines share."""
        url, body = line.request()
        self.line = line
        self.transcript = reader.transcript
        self.deltas: list[Delta] = []
        self._exchange = _EXCHANGES[url](reader, body) if url in _EXCHANGES else None
        self.job: Job = self._exchange.job if self._exchange else reader.choose(body)
        if self._exchange:
            self.transcript.response_id = self._exchange.response_id
        reader.start(self.job, lambda event: events.put((self, event)))

    def outcome(self) -> Outcome:
        if self._exchange is None:
            decision = cast(Decision, self.job.decision)
            return Outcome(
                self.line, self.transcript, decided(decision), warnings=decision.warnings
            )
        response = cast(Json, self._exchange.whole(self.deltas))
        replies = list(self._exchange.replies.values())
        warnings = [notice for reply in replies for notice in reply.warnings]
        return Outcome(self.line, self.transcript, response, replies=replies, warnings=warnings)


def _as_they_end(
    backend: Backend, config: Config, policy: ServerPolicy, lines: Iterator[InputLine]
) -> Iterator[Outcome]:
    """Keeps enough lines running to fill the slots, and yields each outcome as it comes.

    When an upstream asks for a wait, no line is begun until that is over, and then its line first.
    """
    events = _Events()
    running: set[_RunningLine] = set()
    waiting: deque[InputLine] = deque()
    waits = Counter[int]()  # by a line's number
    resume_at = 0.0
    most = _JOBS_A_SLOT * backend.parallel

    def waits_for(line: InputLine, error: LogitsmithError) -> bool:
        nonlocal resume_at
        seconds = seconds_to_wait(error)
        if seconds is None or waits[line.number] >= _MOST_WAITS:
            return False
        waits[line.number] += 1
        waiting.append(line)
        resume_at = max(resume_at, time.monotonic() + seconds)
        return True

    try:
        while True:
            while len(running) < most and time.monotonic() >= resume_at:
                line = waiting.popleft() if waiting else next(lines, None)
                if line is None:
                    break
                reader = Reader(backend, config, Transcript(policy))
                try:
                    running.add(_RunningLine(reader, line, events))
                except Exception as error:
                    failure = _reportable(error, line)
                    if not waits_for(line, failure):
                        yield Outcome(line, reader.transcript, failure)
            if not (running or waiting):
                return
            is_paused = bool(waiting) and len(running) < most
            try:
                pause = max(resume_at - time.monotonic(), 0) if is_paused else None
                work, event = events.get(timeout=pause)
            except Empty:
                continue
            if isinstance(event, Delta):
                work.deltas.append(event)
                continue
            running.remove(work)  # any other event is the end: an error, or None
            if event is None:
                yield work.outcome()
            elif not waits_for(work.line, event):
                yield Outcome(work.line, work.transcript, event)
    finally:
        for work in running:
            work.job.cancel()


def _record(config: Config, outcome: Outcome) -> None:
    line = outcome.line
    about = {
        "route": "other" if line.fault else line.request()[0],
        "status": status_of(outcome.result) if isinstance(outcome.result, LogitsmithError) else 200,
        "custom_id": line.custom_id,
    }
    config.recorder.record(outcome.transcript, about)


def _reportable(error: Exception, line: InputLine) -> LogitsmithError:
    """Returns the error for a line. A fault of ours must not end the batch there at every run."""
    if isinstance(error, LogitsmithError):
        return error
    _LOG.error("Line %d failed", line.number, exc_info=error)
    return GenerationError("The request failed; the log has the cause.")
