"""Leaves out the fields that a translation chose, once an upstream has refused them.

A client of another dialect sends what its own server takes: an effort for every model, or a limit
of 32,000 tokens. It cannot know what this upstream takes, and often cannot be told.
"""

import re
from collections.abc import Sequence

from logitsmith.api import notices
from logitsmith.backends.remote.upstream.exchange import UpstreamRequest
from logitsmith.backends.remote.upstream.failures import is_refusal
from logitsmith.errors import Notice, UpstreamError

_LIMIT = "max_tokens"
_NEVER_TOO_HIGH = 1024  # tokens. If such a limit is out of range, it is too low
_STRICT = "strict"  # of a `response_format`, which OpenAI then enforces, or else refuses
_NAMES_LIMIT = re.compile(r"(?i)max_?(?:completion_?|output_?)?tokens")
_TOO_HIGH = re.compile(r"(?i)too (?:large|high|big)|at most|less than|range|exceed|maximum")
# An upstream may refuse these in words of its own, such as "this model does not support thinking".
_ABOUT_THOUGHTS = ("reasoning_effort", "reasoning_budget_tokens", "chat_template_kwargs")


class Concessions:
    """Those of one request.

    Attributes:
        notices: About the fields that have been left out.
    """

    def __init__(self, optional: Sequence[str]) -> None:
        self.notices: list[Notice] = []
        self._optional = optional
        self._left_out: set[str] = set()

    def concede(self, request: UpstreamRequest, error: UpstreamError) -> bool:
        """Is told that a request was refused. Returns whether it would now be sent differently."""
        request = self.applied_to(request)
        said = f"{error.param} {error.said}"
        is_high = _LIMIT in self._optional and (request.max_tokens or 0) > _NEVER_TOO_HIGH
        if is_high and _blames_limit(error, said):
            # The model can write fewer tokens than that anyway, so the limit holds without it.
            self._left_out.add(_LIMIT)
            return True
        if _STRICT in self._optional and _is_strict(request) and _blames_schema(error, said):
            self._left_out.add(_STRICT)
            self.notices.append(notices.SCHEMA_NOT_STRICT)
            return True
        sent = [name for name in self._optional if name in request.fields]
        blamed = [name for name in sent if is_refusal(error) and _is_blamed(name, said)]
        self._left_out.update(blamed)
        self.notices += [notices.of_unused(name, "the upstream refused it") for name in blamed]
        return bool(blamed)

    def applied_to(self, request: UpstreamRequest) -> UpstreamRequest:
        if not self._left_out:
            return request
        fields = {name: request.fields[name] for name in request.fields.keys() - self._left_out}
        if _STRICT in self._left_out and _is_strict(request):
            given = fields["response_format"]
            named = {name: value for name, value in given["json_schema"].items() if name != _STRICT}
            fields["response_format"] = given | {"json_schema": named}
        limit = None if _LIMIT in self._left_out else request.max_tokens
        return request._replace(fields=fields, max_tokens=limit)


def _is_strict(request: UpstreamRequest) -> bool:
    match request.fields.get("response_format"):
        case {"json_schema": {"strict": True}}:
            return True
    return False


def _blames_schema(error: UpstreamError, said: str) -> bool:
    return is_refusal(error) and bool(re.search("response_format|schema|strict", said))


def _blames_limit(error: UpstreamError, said: str) -> bool:
    """Some upstreams count the limit as a part of the prompt."""
    if error.code == "context_length_exceeded":
        return bool(_NAMES_LIMIT.search(said) or re.search(r"completion|output", said))
    return is_refusal(error) and bool(_NAMES_LIMIT.search(said) and _TOO_HIGH.search(said))


def _is_blamed(name: str, said: str) -> bool:
    return name in said or (name in _ABOUT_THOUGHTS and "thinking" in said.lower())
