"""OpenAI's completions."""

from logitsmith.api.replies import Delta, Logprob, Reply
from logitsmith.backends.backend import Completion
from logitsmith.decoding.options import for_completion
from logitsmith.pacing import paced
from logitsmith.server.dialects.openai.choices import ChoicesExchange, Scores, json_logprob
from logitsmith.server.reader import GENERATION, Json, Reader


class CompletionsExchange(ChoicesExchange):
    """`/v1/completions`."""

    known = ("prompt", *GENERATION)
    id_prefix = "cmpl"
    whole_object = "text_completion"
    chunk_object = "text_completion"

    def _read(self, reader: Reader, fields: Json) -> tuple[list[Completion], Json]:
        return prompts_of(fields.get("prompt")), for_completion(fields)

    def _of_reply(self, reply: Reply) -> Json:
        return {"text": reply.text}

    def _of_delta(self, delta: Delta | None) -> Json:
        return {"text": delta.text if delta else ""}

    def _logprobs(self, by_part: Scores) -> Json:
        scores = by_part["answer"]
        return {
            "tokens": list(map(_name, scores)),
            "token_logprobs": list(map(json_logprob, scores)),
            "top_logprobs": list(map(_alternatives, paced(scores, 16))),
            "text_offset": [score.offset for score in scores],
        }


def prompts_of(given: object) -> list[Completion]:
    """Reads `prompt`, which is a text, a list of token ids, or a list of either."""
    if isinstance(given, list) and given and isinstance(given[0], str | list):
        return list(map(Completion, given))
    return [Completion(given)]


def _alternatives(score: Logprob) -> Json | None:
    """As in OpenAI's, the token itself is always among them."""
    if score.logprob is None:
        return None
    best: Json = {}
    for option in (*score.top, score):
        best.setdefault(_name(option), json_logprob(option))
    return best


def _name(score: Logprob) -> str:
    """Returns a token's text, or its bytes in OpenAI's spelling if it is part of a character."""
    if score.text.encode() == score.bytes:
        return score.text
    return "bytes:" + "".join(f"\\x{byte:02x}" for byte in score.bytes)
