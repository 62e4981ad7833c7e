"""Which jobs are waiting, and whose task gets the next free slot."""

import threading
from collections import Counter, deque
from collections.abc import Sequence

from logitsmith.backends.backend import reportable
from logitsmith.backends.local.job import Following, LocalJob, Paused, Task
from logitsmith.backends.local.outbox import Outbox
from logitsmith.backends.local.prefixes import common_length
from logitsmith.backends.local.slots import Slots
from logitsmith.errors import GenerationError

_WORTH_WAITING = 32  # tokens that a prompt shares with one that is still being read
_PAUSE_SECONDS = 0.1  # for which it sleeps while every task is paused; a job may be cancelled
_TASKS_IN_A_TURN = 8  # with fewer, jobs would push each other's prompts out of the caches


class JobQueue:
    """Any thread may submit, count and close. The rest is for the engine's, between its steps.

    Attributes:
        failure: Why it takes no more jobs.
    """

    def __init__(self, slots: Slots, outbox: Outbox) -> None:
        self.failure: GenerationError | None = None
        self._slots = slots
        self._outbox = outbox
        self._arrivals: list[LocalJob] = []
        self._alone: LocalJob | None = None  # a repeatable job that has the engine to itself
        self._jobs: dict[LocalJob, deque[Task]] = {}  # in their turns, each with its waiting tasks
        self._pauses = 0  # tasks that wait for a user's detector, or have not been resumed yet
        self._answered: list[tuple[LocalJob, Paused]] = []  # tasks that can go on
        self._changed = threading.Condition()

    def submit(self, job: LocalJob) -> None:
        with self._changed:
            self.check_open()
            self._arrivals.append(job)
            self._changed.notify()

    def check_open(self) -> None:
        if self.failure:
            raise GenerationError(str(self.failure), code=self.failure.code)

    def count(self) -> tuple[int, int]:
        """Returns how many jobs have a slot, and how many are waiting for one."""
        with self._changed:
            running = {job for _, job, _ in self._slots.busy()}
            waiting = {job for job in [*self._jobs, *self._arrivals] if not job.is_over} - running
        return len(running), len(waiting)

    def close(self, failure: GenerationError) -> None:
        with self._changed:
            self.failure = self.failure or failure
            self._changed.notify()

    def fail_all(self) -> None:
        """Ends the jobs that are left, once it is closed."""
        with self._changed:
            for job in [*self._jobs, *self._arrivals]:
                job.end(self.failure)
            self._jobs = {}
            self._arrivals = []

    def admit(self) -> bool:
        """Waits for work and gives free slots to waiting tasks. Returns False once it is closed."""
        if self._is_steady():
            return True
        while True:
            for slot, job, _ in self._slots.busy():
                if job.is_over:
                    slot.work = None
            if not self._slots.busy():  # no step will send what is waiting
                self._outbox.flush()
            with self._changed:
                self._jobs = {job: tasks for job, tasks in self._jobs.items() if not job.is_over}
                self._changed.wait_for(lambda: self._jobs or self._arrivals or self.failure)
                if self.failure:
                    return False
                while self._arrivals:
                    job = self._arrivals.pop(0)
                    self._jobs[job] = deque(job.tasks)
                    job.open_tasks = len(job.tasks)
            while self._answered:
                self._resume(*self._answered.pop(0))
            self._fill_slots()  # outside the lock, since swapping a cache can take a second
            if self._slots.busy():
                return True
            self._outbox.flush()
            if self._pauses:
                with self._changed:
                    self._changed.wait_for(
                        lambda: self._answered or self._arrivals or self.failure, _PAUSE_SECONDS
                    )

    def without_paused(self, job: LocalJob, following: Following) -> list[Task]:
        """Returns the tasks that need a slot. Each of the others gets a thread to wait on."""
        tasks = []
        for task in following:
            if isinstance(task, Paused):
                self._pauses += 1
                threading.Thread(target=self._await, args=[job, task], daemon=True).start()
            else:
                tasks.append(task)
        return tasks

    def put_first(self, job: LocalJob, tasks: Sequence[Task]) -> None:
        """Puts tasks at the head of their job's line."""
        self._jobs[job].extendleft(reversed(tasks))

    def _is_steady(self) -> bool:
        """Whether every task has a slot and may keep it, as at nearly every step."""
        if self._arrivals or self._answered or self.failure or any(self._jobs.values()):
            return False
        running = {slot.work[0] for slot in self._slots.all if slot.work}
        is_any_over = any(job.is_over for job in running)
        return bool(running) and len(running) == len(self._jobs) and not is_any_over

    def _await(self, job: LocalJob, task: Paused) -> None:
        try:
            task.wait()
        except Exception as error:
            job.end(reportable(error))
        with self._changed:
            self._answered.append((job, task))
            self._changed.notify()

    def _resume(self, job: LocalJob, task: Paused) -> None:
        """What follows from the task goes first in line, while a slot still has its cache."""
        self._pauses -= 1
        if job.is_over:
            return
        try:
            following = task.resume(self._outbox.emit_for(job))
            self._jobs[job].extendleft(self.without_paused(job, following))
        except Exception as error:
            job.end(reportable(error))
            return
        job.open_tasks += len(following) - 1
        if not job.open_tasks:
            self._outbox.end(job)

    def _fill_slots(self) -> None:
        """A free slot goes to the job that holds the fewest, so that none keeps others out."""
        if self._alone not in self._jobs:
            self._alone = None
        jobs = [self._alone] if self._alone else self._jobs
        ready = [job for job in jobs if self._jobs[job] and not job.is_over]
        if not ready:  # nearly every step
            return
        held = Counter(job for _, job, _ in self._slots.busy())
        deferred = 0
        while ready and self._slots.has_room() and deferred < len(self._slots.all):
            job = min(ready, key=held.__getitem__)
            tasks = self._jobs[job]
            if job.repeatable:  # none starts until the running tasks have ended
                if not self._slots.busy():
                    self._alone = job
                    self._start(job, tasks.popleft())
                return
            must_wait = self._is_being_read(tasks[0], job.cache_owner)
            if must_wait:
                deferred += 1
            else:
                self._start(job, tasks.popleft())
                held[job] += 1
            if must_wait or not tasks or job.is_over:
                ready.remove(job)

    def _start(self, job: LocalJob, task: Task) -> None:
        try:
            slot = self._slots.assign(job, task)
        except Exception as error:
            job.end(reportable(error))
            return
        if task in job.tasks:  # a prompt, and not a task that forked from one
            job.cached_tokens += slot.length
        job.started_tasks += 1
        if job.started_tasks % _TASKS_IN_A_TURN == 0:
            with self._changed:
                self._jobs[job] = self._jobs.pop(job)  # its turn is over, so it goes last

    def _is_being_read(self, task: Task, owner: str) -> bool:
        """Whether another slot is about to have a long prefix of this task to copy."""
        reusable = task.tokens[: task.wanted]
        coming = [
            common_length(other.tokens, reusable)
            for slot, _, other in self._slots.busy()
            if slot.owner == owner and len(other.tokens) - slot.length >= _WORTH_WAITING
        ]
        return bool(coming) and max(coming) - self._slots.cached(reusable, owner) >= _WORTH_WAITING
