"""Logs each kind of warning once, because front ends do not show a response's `warnings`."""

import logging
import re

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
# Any other may quote a prompt, a reply or a banned phrase, so the log has these words instead.
_SUMMARIES = {
    "bans_bare_spelling": "A banned word also matches a common word without its accents.",
    "beyond_trained_context": "The text is longer than the model was trained on. Shorten it.",
    "biases_unused": "choose does not apply the server's biases or required words.",
    "context_full": "A reply filled the context. Shorten the prompt, or raise --context.",
    "halt_value_dropped": "A halt ended a reply, but another rule keeps its value out.",
    "held_text_dropped": "A reply was cut in what could have become a match, which was left out.",
    "holds_stream": "A pattern can hold a stream back without bound. Bound its repeats.",
    "low_coverage": "The model would hardly say any option of a choice. Reword the prompt.",
    "marker_blocked": "A rule names one of the model's markers, so the model cannot write it.",
    "match_too_long": "A reply ended as too much text could become a match. Bound the repeats.",
    "message_folded": "The chat template would drop a message, so it was joined to its neighbour.",
    "misses_particles": "A Korean word is missed when a particle follows it. Use substrings.",
    "no_token_left": "A reply ended early because the rules left no token. Allow more or ban less.",
    "not_enforced": "A tool's schema cannot be enforced, so its arguments may be invalid.",
    "option_banned": "The server's rules ban an option of a choice.",
    "other_spelling": "A bias on a word misses the token that has a space before the word.",
    "overridden": "A ban overrides a bias on the same token or text.",
    "read_literally": "An entry in another tool's syntax, such as a wildcard, was taken literally.",
    "reasoning_budget_spent": "A thought was closed to leave room for the answer.",
    "reasoning_cramped": "An allow-list held in a thought too. Give it a scope.",
    "requirement_unmet": "Other rules kept a required phrase out of a reply.",
    "requirement_written_in": "The model did not say a required phrase, so it was written in.",
    "selects_nothing": "A rule selects nothing in this model.",
    "soft_budget_spent": "Soft phrases caused too many rewinds. Take common words off the list.",
    "split_into_pieces": "A bias on a text went to each of its tokens, and so to other words too.",
    "too_many_tries": "A reply ended early because every token that was tried broke a rule.",
    "tool_call_cut": "A reply ended inside a tool call, which was left out. Raise max_tokens.",
    "upstream_budget_spent": "A request spent all that it may at the upstream. Raise its limits.",
    "unknown_fields": "Unknown fields had no effect.",
    "unknown_format": "A schema names a format that is not enforced.",
}
_SEE_RESPONSE = "The response's logitsmith.warnings has the details."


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
    return f"{notice.code}{where}: {_SUMMARIES.get(notice.code, _SEE_RESPONSE)}"
