"""What `generate` asks of an answer, and what it says about one."""

import json
import re
from dataclasses import asdict
from typing import Any

from logitsmith.api.replies import Reply
from logitsmith.cli.terminal import counted, say
from logitsmith.corpus.files import read_text
from logitsmith.errors import GenerationError, RequestError, quote

_TELL_THE_ENDING = ("context_full", "too_many_tries", "no_token_left", "requirement_unmet")


def response_format(schema: str | None) -> dict[str, Any] | None:
    """Reads `--json-schema`, which is a schema or the name of a file with one."""
    if schema is None:
        return None
    is_inline = re.match(r"\s*(?:[{\[\"']|$)", schema)
    try:
        given = json.loads(schema if is_inline else read_text(schema))
    except RequestError as error:
        raise RequestError(f"--json-schema takes JSON or a file. {error}") from None
    except (ValueError, RecursionError) as error:
        raise RequestError(f"--json-schema is not JSON ({error}): {quote(schema)}") from None
    # Taken as schemas, a request's wrappers would have no keyword and so allow anything.
    for key in ("response_format", "json_schema", "schema"):
        if isinstance(given, dict) and key in given and given.get("type") in (None, "json_schema"):
            given = given[key]
    return {"type": "json_schema", "schema": given}


def reply_as_json(reply: Reply) -> str:
    names = ("text", "reasoning", "finish_reason", "completion_tokens", "rewinds")
    warnings = [asdict(notice) for notice in reply.warnings]
    return json.dumps({name: getattr(reply, name) for name in names} | {"warnings": warnings})


def report_ending(reply: Reply, *, wants_json: bool) -> None:
    """Says why a reply ended early, and raises if that left its JSON incomplete."""
    for warning in reply.warnings:
        say(f"warning: {warning.message}")
    codes = {warning.code for warning in reply.warnings}
    cause = None
    if "context_full" in codes:
        cause = "was cut by the context. Raise --context"
    elif reply.finish_reason == "length":
        cause = f"was cut after {counted(reply.completion_tokens, 'token')}. Raise --max-tokens"
    elif reply.finish_reason == "content_filter":
        cause = "was ended by a rule"
    if wants_json and not _is_whole(reply.text, is_cut=bool(cause or reply.stop_string)):
        cause = cause or ("was ended by --stop" if reply.stop_string else "ended early")
        raise GenerationError(f"The JSON is incomplete: the reply {cause}.")
    is_finished = any(match.action == "finish" for match in reply.matches)  # as it was asked
    if cause and not is_finished and codes.isdisjoint(_TELL_THE_ENDING):
        say(f"warning: The reply {cause}.")


def _is_whole(text: str, *, is_cut: bool) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return not (is_cut and text[-1].isdigit())  # a number parses wherever it is cut
