"""Continues a response that an upstream stores: from its last try, and under its own policy."""

from logitsmith.api.replies import Delta
from logitsmith.backends.backend import Emit, Event, Job, Relayed
from logitsmith.errors import RequestError
from logitsmith.server.dialects.openai.relayed import read_response
from logitsmith.server.dialects.openai.responses_native import stored_history
from logitsmith.server.reader import Json, Reader


def from_last_try(reader: Reader, body: Json) -> Json:
    """Returns the body with the id under which the upstream has the response that it continues."""
    told_id = body.get("previous_response_id")
    if not isinstance(told_id, str):
        return body
    return body | {"previous_response_id": reader.stored_responses.last_try_of(told_id)}


def keep_to_policy(reader: Reader, body: Json) -> None:
    """Refuses a request for what is not its policy's own, and has its response remembered."""
    stored = reader.stored_responses
    policy = reader.transcript.policy.name
    if not reader.keeps_policies_apart:
        return
    for name in stored_history(body):
        is_own = name == "previous_response_id" and stored.belongs_to(body[name], policy)
        if not (is_own or name == "prompt"):  # a stored prompt is the operator's
            message = f"{name}: it is not known to be this key's own. Send the whole chat in input."
            raise RequestError(message, param=name, code="previous_response_not_found")

    def remembering(job: Job, emit: Emit) -> Emit:
        is_relayed = isinstance(job, Relayed)
        is_known = False

        def remember_and_emit(event: Event) -> None:
            nonlocal is_known
            # Only a response that we judge can change its id, when it is asked for again.
            if isinstance(event, Delta) and not (is_relayed and is_known):
                response_id = _id_in(event, is_relayed=is_relayed)
                if response_id is not None:
                    stored.add(response_id, policy)
                    is_known = True
            emit(event)

        return remember_and_emit

    reader.listeners.append(remembering)


def _id_in(delta: Delta, *, is_relayed: bool) -> str | None:
    if is_relayed:
        return read_response({}, delta.text.encode("latin-1")).id
    found = delta.extras.response.get("id") if delta.extras else None
    return found if isinstance(found, str) else None
