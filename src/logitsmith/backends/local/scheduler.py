"""Continuous batching: one thread owns the engine, and jobs join and leave between its steps."""

import logging
import os
import threading
import time

import numpy as np

from logitsmith.arrays import Logits
from logitsmith.backends.backend import Stats, reportable
from logitsmith.backends.local.drafts import StepCosts, lengths_that_pay
from logitsmith.backends.local.job import Following, LocalJob, Task
from logitsmith.backends.local.job_queue import JobQueue
from logitsmith.backends.local.outbox import Outbox
from logitsmith.backends.local.prefixes import Slot, common_length
from logitsmith.backends.local.slots import Slots
from logitsmith.decoding.logits.step import Step
from logitsmith.decoding.speculation.drafter import Draft
from logitsmith.engines.engine import BATCH_ROWS, BATCH_TOKENS, Engine, Feed
from logitsmith.errors import GenerationError
from logitsmith.grammar.parallel import ParallelMasks
from logitsmith.sampling.together import FEWEST_ROWS

_LOG = logging.getLogger("logitsmith")
_CHUNK_BESIDE_REPLIES = 128  # prompt tokens a step, while other replies are waiting for theirs


class Scheduler:
    """Each step gives free slots to waiting tasks, and decodes one batch for the busy ones.

    On an engine that works by itself, as a GPU does, a reply only draws its token between steps.
    It judges that token while the next step runs, and if a rule takes it back, its row is wasted.
    """

    def __init__(self, engine: Engine, cache_bytes: int, *, drafts: bool = True) -> None:
        self.engine = engine
        self.costs = StepCosts()
        self._steps = 0
        self._tokens_read = 0
        self._drafted = 0
        self._accepted = 0
        self._slots = Slots(engine, cache_bytes)
        self._outbox = Outbox()
        self._queue = JobQueue(self._slots, self._outbox)
        self._masks = ParallelMasks()
        self._finished: dict[Slot, Following | Exception] = {}  # while a step was running
        self._drafts = drafts
        self._may_draft = drafts  # in the next step
        self._hidden = 0.0  # seconds of the host's work while the last step ran
        self._drafting = 0.0  # seconds, for the last step
        self._process = os.getpid()
        self._thread = threading.Thread(target=self._run, name="logitsmith-engine", daemon=True)
        self._thread.start()

    def submit(self, job: LocalJob) -> None:
        if threading.current_thread() is self._thread:
            raise GenerationError("A processor cannot call the model that is running it.")
        if os.getpid() != self._process:
            raise GenerationError("A model does not survive a fork. Load it in the new process.")
        self._queue.submit(job)

    def check_open(self) -> None:
        self._queue.check_open()

    def stats(self) -> Stats:
        running, queued = self._queue.count()
        return Stats(
            running=running,
            queued=queued,
            steps=self._steps,
            tokens_read=self._tokens_read,
            cache_bytes=self._slots.host.nbytes,
            drafted=self._drafted,
            accepted=self._accepted,
        )

    def close(self) -> None:
        """Fails the jobs that are left, and frees the engine."""
        self._queue.close(GenerationError("The model is closed.", code="closed"))
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        try:
            while self._queue.admit():
                self._step()
        except BaseException:
            _LOG.exception("The engine's thread died")
            message = "The engine has stopped. Load the model again, or restart the server."
            self._queue.close(GenerationError(message, code="engine_stopped"))
        finally:
            self._outbox.flush()
            self._queue.fail_all()
            self.engine.close()

    def _step(self) -> None:
        feeds = self._plan_batch()
        if not feeds:
            return
        has_prompts = any(len(feed.tokens) > 1 for feed in feeds)
        try:
            if has_prompts:
                self._decode(feeds, has_all=True)
            else:
                self._decode(self._with_drafts(feeds), has_all=True, is_timed=True)
        except _DecodeError:
            self._meanwhile()
            for feed in feeds:  # one at a time, so that only the job at fault fails
                self._retry_alone(feed)

    def _plan_batch(self) -> list[Feed]:
        """Every reply gets its token; the prompts share what is left of the batch evenly."""
        busy = self._slots.busy()
        are_replies = all(
            task.wanted == slot.length == len(task.tokens) - 1 for slot, _, task in busy
        )
        if are_replies and not self.engine.needs_checkpoints:  # nearly every step
            return [Feed(s.index, s.length, task.tokens[s.length :], 1) for s, _, task in busy]
        ends = {slot: self._furthest_length(slot, job, task) for slot, job, task in busy}
        # Those that need the least come first, and leave what they do not use to the others.
        busy = sorted(self._slots.busy(), key=lambda item: ends[item[0]] - item[0].length)
        replying = sum(len(task.tokens) - slot.length == 1 for slot, _, task in busy)
        tokens_left = len(busy) + _CHUNK_BESIDE_REPLIES if replying else BATCH_TOKENS
        rows_left = max(BATCH_ROWS, self.engine.slots)
        feeds = []
        for done, (slot, _, task) in enumerate(busy):
            sharing = len(busy) - done  # this slot and those after it
            end = min(
                ends[slot],
                slot.length + tokens_left // sharing,
                task.wanted + rows_left // sharing,
            )
            rows = max(0, end - task.wanted)
            tokens = task.tokens[slot.length : end]
            feeds.append(Feed(slot.index, slot.length, tokens, rows))
            tokens_left -= end - slot.length
            rows_left -= rows
        return sorted(feeds, key=lambda feed: feed.slot)

    def _with_drafts(self, feeds: list[Feed]) -> list[Feed]:
        """Adds to feeds of one token as much of their tasks' drafts as is expected to pay."""
        engine = self.engine
        slots = [self._slots.all[feed.slot] for feed in feeds]
        context_left = engine.context - max(slot.length for slot in slots) - 1
        room = min(BATCH_ROWS - len(feeds), context_left)
        if room <= 0 or not self._may_draft:
            return feeds
        began = time.perf_counter()
        drafts = [self._draft_for(slot, feed) for slot, feed in zip(slots, feeds, strict=True)]
        self._drafting = time.perf_counter() - began
        if not any(draft.tokens for draft in drafts):
            return feeds
        can_crop = self._can_crop()
        lengths = lengths_that_pay(drafts, self.costs, room, can_crop=can_crop)
        extended = []
        for slot, feed, draft, length in zip(slots, feeds, drafts, lengths, strict=True):
            if length and (can_crop or self._can_go_back_here(slot)):
                # A length beyond the draft's end is padding, for which `resize` repeats tokens.
                tokens = np.resize([*feed.tokens, *draft.tokens], 1 + length)
                extended.append(feed._replace(tokens=tokens, rows=1 + length))
            else:
                extended.append(feed)
        return extended

    def _draft_for(self, slot: Slot, feed: Feed) -> Draft:
        if not (slot.work and feed.rows):
            return Draft()
        _, task = slot.work
        try:
            return task.draft()
        except Exception as error:
            self._fail(slot, error)
            return Draft()

    def _can_crop(self) -> bool:
        return self.engine.crops_recent or not self.engine.needs_checkpoints

    def _can_go_back_here(self, slot: Slot) -> bool:
        """Takes a checkpoint, and says whether there was room for it."""
        if slot.work:
            self._checkpoint(slot, *slot.work)
        return bool(slot.checkpoints) and slot.checkpoints[-1].length == slot.length

    def _checkpoint(self, slot: Slot, job: LocalJob, task: Task) -> None:
        try:
            self._slots.checkpoint(slot, job, task)
        except Exception as error:
            self._fail(slot, error)

    def _furthest_length(self, slot: Slot, job: LocalJob, task: Task) -> int:
        """Takes a checkpoint if one is due, and returns the length that this step may reach."""
        end = self._slots.next_checkpoint(slot, task)
        if end <= slot.length:
            self._checkpoint(slot, job, task)
            end = self._slots.next_checkpoint(slot, task)
        if job.repeatable:  # text that is read again must be cut into the same batches
            end = min(end, max(task.prompt_length, slot.length + 1))
        return min(end, len(task.tokens))

    def _decode(self, feeds: list[Feed], *, has_all: bool = False, is_timed: bool = False) -> None:
        """Runs one batch on the engine, and hands each task its logits.

        Only if it `has_all` the busy slots may a task defer: the next batch must finish that task.
        """
        began = time.perf_counter()
        for feed in feeds:  # now, since a task that is finished meanwhile may change its tokens
            self._slots.record(feed)
        self._hidden = 0.0
        try:
            outputs = self._run_engine(feeds)
        except Exception as error:
            raise _DecodeError from error
        seconds = time.perf_counter() - began - self._hidden
        size = sum(len(feed.tokens) for feed in feeds)
        self._steps += 1
        self._tokens_read += size
        accepted = self._accepted
        self._deliver_all(feeds, outputs, may_defer=has_all)
        if is_timed:
            self.costs.record(len(feeds), size, seconds + self._hidden)
            saved = (self._accepted - accepted) / len(feeds)
            self.costs.account(engine=seconds, saved_steps=saved, drafting=self._drafting)
        self._drafting = 0.0

    def _run_engine(self, feeds: list[Feed]) -> list[Logits]:
        if self.engine.is_async:
            return self.engine.decode(feeds, self._meanwhile)
        self._outbox.flush()
        return self.engine.decode(feeds)

    def _meanwhile(self) -> None:
        """Judges the tokens that the engine is reading, sends what is safe, and works out masks."""
        began = time.perf_counter()
        for slot, job, task in self._slots.busy():
            if task.is_unfinished and not job.is_over:
                try:
                    self._finished[slot] = task.finish(self._outbox.emit_for(job), self._masks)
                except Exception as error:
                    self._finished[slot] = error
        self._outbox.flush()
        self._masks.work_out()
        self._hidden = time.perf_counter() - began

    def _deliver_all(self, feeds: list[Feed], outputs: list[Logits], *, may_defer: bool) -> None:
        due = []
        for feed, rows in zip(feeds, outputs, strict=True):
            slot = self._slots.all[feed.slot]
            is_wanted = slot not in self._finished or self._still_wants(slot)
            if feed.rows and is_wanted and slot.work:
                due.append((slot, rows))
        if len(due) >= FEWEST_ROWS:
            self._sample_together(due)
        self._may_draft = self._drafts and self.costs.may_draft() and len(feeds) < BATCH_ROWS
        may_defer &= self.engine.is_async and self._can_crop() and not self._may_draft
        for slot, rows in due:
            self._deliver(slot, rows, may_defer)

    def _sample_together(self, due: list[tuple[Slot, Logits]]) -> None:
        tasks = [(slot, slot.work[1], rows) for slot, rows in due if slot.work]
        step = Step()
        for _, task, rows in tasks:
            task.ask_shortlist(rows, step)
        step.find_shortlists()
        for slot, task, _ in tasks:
            try:
                task.ask_draw(step)
            except Exception as error:
                self._fail(slot, error)
        step.draw()

    def _still_wants(self, slot: Slot) -> bool:
        """Deals with a task that was finished during a step. Returns whether its row is of use."""
        following = self._finished.pop(slot)
        if isinstance(following, Exception):
            self._fail(slot, following)
            return False
        assert slot.work is not None
        job, task = slot.work
        if len(task.tokens) == slot.length and _only_goes_on(slot, task, following):
            return True
        self._go_on(slot, job, task, following)
        return False

    def _retry_alone(self, feed: Feed) -> None:
        """Reads the slot's tokens again up to the feed, and fails its job if that fails too."""
        slot = self._slots.all[feed.slot]
        self._slots.clear(slot)  # a failed decode leaves its caches in an unknown state
        if slot in self._finished:  # its feed may be stale, and the next steps read its tokens
            self._still_wants(slot)
            return
        try:
            while slot.work and slot.length < feed.start:
                _, task = slot.work
                end = min(feed.start, slot.length + BATCH_TOKENS)
                tokens = task.tokens[slot.length : end]
                self._decode([Feed(slot.index, slot.length, tokens, rows=0)])
            self._decode([feed])
        except _DecodeError as failed:
            self._slots.clear(slot)
            self._fail(slot, failed.__cause__)

    def _deliver(self, slot: Slot, rows: Logits, may_defer: bool) -> None:
        """Hands a task its logits."""
        if slot.work is None:
            return
        job, task = slot.work
        if job.is_over:
            return
        job.first_logits_at = job.first_logits_at or time.monotonic()
        slot.settled = min(task.settled, slot.length)
        undrafted = len(task.tokens)
        try:
            emit = self._outbox.emit_for(job)
            following = task.take(rows, emit, may_defer=may_defer and not job.repeatable)
        except Exception as error:
            self._fail(slot, error)
            return
        if undrafted < slot.length:
            drafted = slot.tokens[undrafted:]
            self._drafted += len(drafted)
            self._accepted += common_length(drafted, task.tokens[undrafted:])
        if task.is_unfinished:
            return
        if not (task.wanted >= slot.length and _only_goes_on(slot, task, following)):
            self._go_on(slot, job, task, following)

    def _go_on(self, slot: Slot, job: LocalJob, task: Task, taken: Following) -> None:
        """The first task that follows from one keeps its slot, with what it still begins with."""
        try:
            following = self._queue.without_paused(job, taken)
            if len(following) > 1:
                self._slots.checkpoint(slot, job, task)
            if following:
                next_task = following[0]
                settled = min(slot.settled, slot.length)
                unsettled = next_task.tokens[settled : next_task.wanted]
                same = settled + common_length(slot.buffer[settled : slot.length], unsettled)
                self._slots.go_back(slot, min(same, next_task.wanted))
        except Exception as error:
            self._slots.clear(slot)
            self._fail(slot, error)
            return
        job.open_tasks += len(taken) - 1
        slot.work = (job, following[0]) if following else None
        # The others go first in line, so that they get the prompt's cache before it is replaced.
        self._queue.put_first(job, following[1:])
        if not job.open_tasks:
            self._outbox.end(job)

    def _fail(self, slot: Slot, error: BaseException | None) -> None:
        """Frees the slot, and ends its job with the error."""
        if slot.work:
            job, _ = slot.work
            slot.work = None
            self._outbox.end(job, reportable(error))


def _only_goes_on(slot: Slot, task: Task, following: Following) -> bool:
    """Whether a task is followed by itself alone, and still has all that its slot has read."""
    if len(following) != 1 or following[0] is not task:
        return False
    unsettled = slice(min(slot.settled, slot.length - 1), slot.length)
    return task.tokens[unsettled].tobytes() == slot.buffer[unsettled].tobytes()


class _DecodeError(Exception):
    """The engine failed on a batch; the cause says how."""
