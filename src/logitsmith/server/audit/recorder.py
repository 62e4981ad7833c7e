"""Records each request that is over: its shadow matches, its line in the audit log, its counts."""

import json
import logging
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, NamedTuple

from logitsmith.backends.backend import with_messages_of
from logitsmith.errors import RequestError
from logitsmith.server.audit.log_file import AuditLog
from logitsmith.server.audit.shadow import shadow_matches
from logitsmith.server.audit.transcript import RecordedMatch, Returned, Transcript

VERSION = 1  # of a line
REQUESTS_RULE = "(request)"  # stands for every rule that came with a request

_LOG = logging.getLogger("logitsmith")
_THREADS = 4  # so that one slow rule does not hold up every other request's record
_MOST_WAITING_BYTES = 128 << 20
_OVERHEAD_BYTES = 4 << 10  # of any transcript
_LONGEST_NAME = 200  # characters of an id or a model's name, which others choose
_NOTHING = Returned(None, None, None, [])


class MatchKind(NamedTuple):
    """The labels under which the metrics count a match."""

    policy: str
    rule: str
    action: str
    is_shadow: bool


class Recorder:
    """Any thread may use it.

    Attributes:
        log: The audit log, if there is one.
        unjudged: The requests whose shadow rules failed, or were skipped for lack of time.
    """

    def __init__(self, log: AuditLog | None = None, *, with_text: bool = False) -> None:
        """`with_text` puts the text of each match, and some round it, into the log."""
        self.log = log
        self.unjudged = 0
        self._with_text = with_text
        self._counts = Counter[MatchKind]()
        self._lock = threading.Lock()
        self._waiting_bytes = 0
        self._threads = ThreadPoolExecutor(_THREADS, "logitsmith-shadow")

    def counts(self) -> dict[MatchKind, int]:
        with self._lock:
            return dict(self._counts)

    def record(self, transcript: Transcript | None, about: Mapping[str, Any]) -> None:
        """Records a request now. `about` has the fields of its line that the caller knows.

        A request that was refused before it had a policy has no transcript.
        """
        self._record(transcript, _timed(about))

    def record_soon(self, transcript: Transcript | None, about: Mapping[str, Any]) -> None:
        """Like `record`, but what may take a while is left to another thread."""
        about = _timed(about)
        if not (transcript and transcript.needs_reading):
            self._record(transcript, about)
            return
        size = transcript.size + _OVERHEAD_BYTES
        with self._lock:
            has_room = self._waiting_bytes < _MOST_WAITING_BYTES
            if has_room:
                self._waiting_bytes += size
        if has_room:
            self._threads.submit(self._record_waiting, transcript, about, size)
        else:
            self._note_unjudged("too many replies are waiting")
            self._write(transcript, _NOTHING, [], {**about, "shadow_skipped": True})

    def reopen(self) -> None:
        """As for `AuditLog`."""
        if self.log:
            self.log.reopen()

    def close(self) -> None:
        """Records the requests that are waiting, and closes the log."""
        self._threads.shutdown()
        if self.log:
            self.log.close()

    def _record_waiting(self, transcript: Transcript, about: Mapping[str, Any], size: int) -> None:
        try:
            self._record(transcript, about)
        finally:
            with self._lock:
                self._waiting_bytes -= size

    def _record(self, transcript: Transcript | None, about: Mapping[str, Any]) -> None:
        returned = _NOTHING
        in_shadow: list[RecordedMatch] = []
        gap = None
        try:
            if transcript:
                returned = transcript.returned()
            if transcript and transcript.policy.shadow:
                in_shadow, gap = _judged(transcript, returned)
        except Exception as error:  # its message could quote the request or the reply
            where = error.param if isinstance(error, RequestError) else None
            gap = f"{where or 'a rule'} failed with {type(error).__name__}"
        if gap:
            self._note_unjudged(gap)
            about = {**about, "shadow_skipped": True}
        self._write(transcript, returned, in_shadow, about)

    def _write(
        self,
        transcript: Transcript | None,
        returned: Returned,
        in_shadow: Sequence[RecordedMatch],
        about: Mapping[str, Any],
    ) -> None:
        matches = []
        if transcript:
            matches = [*transcript.matches(), *in_shadow]
            self._count(transcript.policy.name, matches)
        if self.log is None:
            return
        line = {
            "version": VERSION,
            "time": about["time"],
            "id": returned.id and returned.id[:_LONGEST_NAME],
            "policy": transcript and transcript.policy.name,
            "revision": transcript and transcript.policy.revision,
            **about,
            "model": returned.model and returned.model[:_LONGEST_NAME],
            "finish_reason": _finish_reason(returned),
            "matches": [self._as_json(match) for match in matches],
        }
        # In ASCII, no text can end the line or speak to a terminal.
        self.log.add(json.dumps(line, ensure_ascii=True).encode() + b"\n")

    def _count(self, policy: str, matches: Sequence[RecordedMatch]) -> None:
        with self._lock:
            for match in matches:
                name = match.rule.name if match.rule.is_from_file else REQUESTS_RULE
                kind = MatchKind(policy, name, match.rule.action, match.is_shadow)
                self._counts[kind] += match.count

    def _as_json(self, match: RecordedMatch) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "rule": match.rule.name,
            "action": match.rule.action,
            "part": match.part,
            "shadow": match.is_shadow,
        }
        if not match.rule.is_from_file:
            fields["from_request"] = True
        if match.count > 1:
            fields["count"] = match.count
        if self._with_text:
            fields["text"] = match.text
            fields["context"] = match.context
        return fields

    def _note_unjudged(self, cause: str) -> None:
        with self._lock:
            self.unjudged += 1
            count = self.unjudged
        if count.bit_count() == 1:  # the first, the second, the fourth, and so on
            _LOG.warning("Shadow rules have not judged %d of the requests: %s", count, cause)


def _judged(transcript: Transcript, returned: Returned) -> tuple[list[RecordedMatch], str | None]:
    """Returns the matches of the shadow rules, and the cause if some may be missing."""
    rules = transcript.policy.shadow
    gap = "a response was too long to keep" if transcript.is_abridged else None
    try:
        if returned.prompt is not None:
            rules = with_messages_of(returned.prompt, rules)
    except RequestError:
        gap = "a rule could not read a request's messages"
    return shadow_matches(rules, returned), gap


def _timed(about: Mapping[str, Any]) -> dict[str, Any]:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    return {"time": now.replace("+00:00", "Z"), **about}


def _finish_reason(returned: Returned) -> str | None:
    """Of several choices, one that a rule has ended speaks for all, and otherwise the first."""
    reasons = [reply.finish_reason for reply in returned.replies]
    if "content_filter" in reasons:
        return "content_filter"
    first = reasons[0] if reasons else None
    return first and first[:_LONGEST_NAME]
