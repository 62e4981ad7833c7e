"""Asks a user's function about a span. It may be slow, so each call has a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

Answer = Literal["match", "no match", "failure"]

AT_ONCE = 8  # questions about one text
# A thread cannot be stopped. If tests hang, this keeps them from piling up, and later ones fail.
_RUNNING = threading.BoundedSemaphore(256)
_LOG = logging.getLogger("logitsmith")


class Question:
    """One call of a test. It does not begin until it is asked, and its answer never changes."""

    def __init__(
        self,
        name: str,
        test: Callable[[], object],
        seconds: float,
        on_asked: Callable[["Question"], None],
    ) -> None:
        """`name` is the detector's, for the log. After so many `seconds` the test has failed."""
        self.error: BaseException | None = None
        self._name = name
        self._test: Callable[[], object] | None = test
        self._seconds = seconds
        self._on_asked = on_asked
        self._deadline: float | None = None
        self._answer: Answer | None = None
        self._is_answered = threading.Event()
        self._lock = threading.Lock()

    @property
    def is_asked(self) -> bool:
        return self._deadline is not None

    @property
    def answer(self) -> Answer | None:
        """It is None until the test has returned, raised or run out of time."""
        is_late = self._deadline is not None and time.monotonic() >= self._deadline
        if self._answer is None and is_late:
            self._settle("failure", TimeoutError(f"it took more than {self._seconds:g} s"))
        return self._answer

    def ask(self) -> None:
        """Starts the test, unless that has been done."""
        with self._lock:
            test = self._test
            if test is None:
                return
            self._test = None  # which holds the text
            self._deadline = time.monotonic() + self._seconds
        self._on_asked(self)
        threading.Thread(target=self._run, args=[test], name="logitsmith-test", daemon=True).start()

    def wait(self) -> None:
        """Blocks until it has an answer."""
        self.ask()
        assert self._deadline is not None
        while self.answer is None:
            self._is_answered.wait(self._deadline - time.monotonic())

    def _run(self, test: Callable[[], object]) -> None:
        if not _RUNNING.acquire(timeout=self._seconds):
            return
        try:
            self._settle("match" if test() else "no match")
        except BaseException as error:
            self._settle("failure", error)
        finally:
            _RUNNING.release()

    def _settle(self, answer: Answer, error: BaseException | None = None) -> None:
        with self._lock:
            if self._answer is not None:
                return
            self.error = error
            self._answer = answer
        if error:
            _LOG.error("The detector %s failed", self._name, exc_info=error)
        self._is_answered.set()


class NeedAnswers(NamedTuple):
    """What a decoder yields when it cannot go on without some answers. Send it None after them."""

    questions: Sequence[Question]

    def wait(self) -> None:
        """Blocks until they have come. Never call it on the engine's thread or an event loop."""
        for number, question in enumerate(self.questions):
            for coming in self.questions[number : number + AT_ONCE]:
                coming.ask()
            question.wait()
