"""A response's `usage`."""

from collections.abc import Collection

from logitsmith.api.replies import Reply
from logitsmith.backends.backend import Job
from logitsmith.server.reader import Json

_IN_RESPONSES = {
    "prompt_tokens": "input_tokens",
    "prompt_tokens_details": "input_tokens_details",
    "completion_tokens": "output_tokens",
    "completion_tokens_details": "output_tokens_details",
}


def usage_of(job: Job, replies: Collection[Reply]) -> Json:
    """Counts the kept tokens, under a chat's names. What a hosted upstream bills comes first."""
    written = sum(reply.completion_tokens for reply in replies)
    thought = sum(reply.reasoning_tokens for reply in replies)
    usage: Json = {
        "prompt_tokens": job.prompt_tokens,
        "completion_tokens": written,
        "total_tokens": job.prompt_tokens + written,
        "prompt_tokens_details": {"cached_tokens": job.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": thought},
    }
    for name, billed in job.billed.items():
        own = usage.get(name)
        is_details = isinstance(own, dict) and isinstance(billed, dict)
        usage[name] = {**usage[name], **billed} if is_details else billed
    return usage


def in_responses(usage: Json) -> Json:
    """Returns the same counts under the names of the Responses API."""
    renamed = {_IN_RESPONSES.get(name, name): count for name, count in usage.items()}
    renamed["input_tokens_details"] = {"cache_write_tokens": 0} | renamed["input_tokens_details"]
    return renamed
