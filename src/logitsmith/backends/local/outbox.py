"""Collects a step's events, so that whoever waits for them is woken once."""

from functools import partial

from logitsmith.backends.backend import Emit, Event, Job
from logitsmith.backends.wakes import waking_once
from logitsmith.errors import LogitsmithError


class Outbox:
    """Only the engine's thread uses it. A thread that is woken sooner would compete for the GIL."""

    def __init__(self) -> None:
        self._events: list[tuple[Job, Event]] = []

    def emit_for(self, job: Job) -> Emit:
        return partial(self._add, job)

    def flush(self) -> None:
        events = self._events
        if not events:
            return
        self._events = []
        with waking_once():
            for job, event in events:
                if not job.is_over:
                    job.emit(event)

    def end(self, job: Job, error: LogitsmithError | None = None) -> None:
        """Ends a job at once, after the events that are waiting."""
        self.flush()
        job.end(error)

    def _add(self, job: Job, event: Event) -> None:
        self._events.append((job, event))
