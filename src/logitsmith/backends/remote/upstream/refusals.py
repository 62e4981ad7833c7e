"""What to send instead, when an upstream refuses something that the proxy added to a request."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from logitsmith.backends.remote.upstream.exchange import RequestStyle, UpstreamRequest
from logitsmith.errors import UpstreamError

_OTHER_LIMIT = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_UNKNOWN_FIELD = re.compile(r"(?i)unsupported|not supported|unknown|unrecogni[sz]ed|not permitted")
_PER_REQUEST = ("seed", "min_tokens")
_LEAST_TOKENS = 16  # that every known service accepts as a limit


def restyled(
    style: RequestStyle, request: UpstreamRequest, error: UpstreamError
) -> RequestStyle | None:
    """Returns a style without the thing that a refusal names, or None if it names none of ours."""
    said = f"{error.param} {error.said}"
    if request.native_path and "prefix_mismatch_behavior" in said:
        # A thought that was written after our advice is bound to that, and no client sends it back.
        return None if style.drops_unbound_thoughts else style._replace(drops_unbound_thoughts=True)
    if request.max_tokens is not None and style.limit in said and _UNKNOWN_FIELD.search(said):
        return style._replace(limit=_OTHER_LIMIT[style.limit])
    if style.tells_usage and re.search("stream_options|include_usage", said):
        return style._replace(tells_usage=False)
    if style.takes_thoughts and "reasoning_content" in said and _UNKNOWN_FIELD.search(said):
        return style._replace(takes_thoughts=False)
    if style.streams and re.search(r"\bstream(?:ing)?\b", said):
        return style._replace(streams=False)
    return None


class ClientsChoices(NamedTuple):
    """What the client itself asked for, with the fields that carry its rules."""

    fields: Mapping[str, Any]
    max_tokens: int | None
    alternatives: int | None

    def restored_in(self, request: UpstreamRequest) -> UpstreamRequest:
        """Returns a request without the samplers, logprobs and short limit that we chose."""
        limit = request.max_tokens
        if limit is not None and limit != self.max_tokens:
            limit = max(limit, _LEAST_TOKENS)
        # Each choice has its own seed, and the least length shrinks as the reply grows.
        kept = {name: request.fields[name] for name in _PER_REQUEST if name in request.fields}
        fields = {**self.fields, **kept}
        return request._replace(fields=fields, max_tokens=limit, alternatives=self.alternatives)
