"""Logs each kind of warning once, because front ends do not show a response's `warnings`."""

import logging
import re

from logitsmith.api.warning_codes import SUMMARIES
from logitsmith.chat.fields import CHAT_FIELDS
from logitsmith.errors import Notice
from logitsmith.server.dialects.llama_cpp.settings import IDLE_AT
from logitsmith.server.http.admission import RequestRecord
from logitsmith.server.reader import GENERATION

_LOG = logging.getLogger("logitsmith.warnings")
_MOST_LINES = 256
_FIELDS = frozenset(
    (*GENERATION, *CHAT_FIELDS, "messages", "options", "input", "max_output_tokens", "text")
)
# The messages of these hold nothing but the names of fields and steps that we know.
_SAFE_TO_LOG = ("sampler_unused", "step_skipped", "synonyms_disagree", "control_unused")


class WarningLog:
    """Remembers the lines that it has logged. Only the event loop uses it."""

    def __init__(self) -> None:
        self._logged: set[str] = set()

    def observe(self, record: RequestRecord) -> None:
        """Logs the warnings of a finished request that are of a new kind."""
        notices = [notice for reply in record.replies.values() for notice in reply.warnings]
        if record.job and record.job.decision:
            notices += record.job.decision.warnings
        for notice in dict.fromkeys(notices):
            line = _line(notice)
            if line not in self._logged and len(self._logged) < _MOST_LINES:
                self._logged.add(line)
                _LOG.warning("%s (Logged once.)", line)


def _line(notice: Notice) -> str:
    """Returns what the log says of a warning, which quotes nothing of the request."""
    if notice.code in _SAFE_TO_LOG:
        return f"{notice.code}: {notice.message}"
    field = re.split(r"[\[.]", notice.param or "")[0]
    fields = [field] if field in _FIELDS else []
    if notice.code == "unknown_fields":
        fields = [name for name in IDLE_AT if f"'{name}'" in notice.message]
    where = f" ({', '.join(fields)})" if fields else ""
    summary = SUMMARIES.get(notice.code, "The response's logitsmith.warnings has the details.")
    return f"{notice.code}{where}: {summary}"
