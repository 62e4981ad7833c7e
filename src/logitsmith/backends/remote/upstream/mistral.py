"""Mistral's API, which refuses every field that it does not know."""

from collections.abc import Mapping
from typing import Any

from logitsmith.backends.remote.upstream.connection import Json
from logitsmith.backends.remote.upstream.exchange import RequestStyle, UpstreamRequest
from logitsmith.backends.remote.upstream.extras import OTHER_PARTS, THOUGHT_SIGNATURE
from logitsmith.backends.remote.upstream.openai import AS_PREFIX, Upstream


class Mistral(Upstream):
    """`Upstream` describes its methods."""

    name = "Mistral"
    continuations = (AS_PREFIX,)
    takes_user_after_tool = False
    usage_fields = {}  # noqa: RUF012 (its last chunk has the usage anyway)

    def _chat_body(self, request: UpstreamRequest, style: RequestStyle) -> Json:
        body = super()._chat_body(request, style)
        body["messages"] = list(map(_with_own_parts, _with_results_last(body["messages"])))
        if "seed" in body:
            body.setdefault("random_seed", body.pop("seed"))
        return body


def _with_results_last(messages: list[Json]) -> list[Json]:
    """A user's text straight after a tool's result is refused, so it joins that result."""
    kept: list[Json] = []
    for message in messages:
        match kept[-1:], message:
            case [{"role": "tool", "content": str(result)}], {"role": "user", "content": str(text)}:
                kept[-1] = kept[-1] | {"content": f"{result}\n\n{text}"}
            case _:
                kept.append(message)
    return kept


def _with_own_parts(message: Mapping[str, Any]) -> Mapping[str, Any]:
    """Puts back into a message's content what reached the client as fields beside it."""
    rest = dict(message)
    thought = rest.pop("reasoning_content", None)
    signature = rest.pop(THOUGHT_SIGNATURE, None)
    others = rest.pop(OTHER_PARTS, None) or []
    if not (thought or signature or others):
        return rest
    content = rest.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if not (isinstance(parts, list) and isinstance(others, list)):
        return message  # the upstream will say what is wrong with it
    thinking: Json = {"type": "thinking", "thinking": [{"type": "text", "text": thought or ""}]}
    if signature:
        thinking["signature"] = signature
    first = [thinking] if thought or signature else []
    return rest | {"content": [*first, *parts, *others]}
