"""From replies to OpenAI's JSON, whole or as a stream of chunks."""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from logitsmith.backends.local.backend import Runtime
from logitsmith.decoding.reply import Logprob, Piece, Reply
from logitsmith.decoding.trace import Step
from logitsmith.errors import Notice
from logitsmith.pacing import paced
from logitsmith.server.reader import Generation
from logitsmith.vocab.table import TokenTable

Json = dict[str, Any]

_IMPOSSIBLE = -9999.0  # OpenAI's stand-in for -inf


class Writer:
    def __init__(self, generation: Generation, runtime: Runtime) -> None:
        self.replies: dict[int, Reply] = {}
        self._generation = generation
        self._runtime = runtime
        self._chat = generation.chat
        self._greeted: set[int] = set()
        self._head = {
            "id": f"{'chatcmpl' if self._chat else 'cmpl'}-{secrets.token_hex(12)}",
            "object": "chat.completion" if self._chat else "text_completion",
            "created": int(time.time()),
            "model": runtime.name,
        }
        if self._chat and generation.stream:
            self._head["object"] = "chat.completion.chunk"

    def whole(self, pieces: Iterable[Piece]) -> Json:
        self.replies.update((piece.choice, piece.reply) for piece in pieces if piece.reply)
        choices = []
        for index, reply in sorted(self.replies.items()):
            message = {"role": "assistant", "content": reply.text, "refusal": None}
            content: Json = {"message": message} if self._chat else {"text": reply.text}
            choices.append(self._choice(index, content, reply.logprobs or [], reply.finish_reason))
        return {**self._head, "choices": choices, "usage": self._usage(), **self._extension()}

    def chunks(self, piece: Piece) -> Iterator[Json]:
        index = piece.choice
        if self._chat and index not in self._greeted:
            self._greeted.add(index)
            yield self._chunk(index, {"delta": {"role": "assistant", "content": ""}})
        if piece.text or piece.logprobs or piece.trace:
            content: Json = (
                {"delta": {"content": piece.text}} if self._chat else {"text": piece.text}
            )
            chunk = self._chunk(index, content, piece.logprobs)
            if piece.trace:
                chunk["trace"] = [_traced(step, self._runtime.vocabulary) for step in piece.trace]
            yield chunk
        if piece.reply:
            self.replies[index] = piece.reply
            content = {"delta": {}} if self._chat else {"text": ""}
            chunk = self._chunk(index, content, reason=piece.reply.finish_reason)
            is_last = len(self.replies) == self._generation.choices
            yield chunk | self._extension() if is_last else chunk
            if is_last and self._generation.with_usage:
                yield {**self._head, "choices": [], "usage": self._usage()}

    def _chunk(
        self, index: int, content: Json, scores: Sequence[Logprob] = (), reason: str | None = None
    ) -> Json:
        chunk: Json = {
            **self._head,
            "choices": [self._choice(index, content, scores or None, reason)],
        }
        return chunk | {"usage": None} if self._generation.with_usage else chunk

    def _choice(
        self, index: int, content: Json, scores: Sequence[Logprob] | None, reason: str | None
    ) -> Json:
        logprobs = None
        if self._generation.with_logprobs and scores is not None:
            logprobs = _chat_logprobs(scores) if self._chat else _completion_logprobs(scores)
        return {"index": index, **content, "logprobs": logprobs, "finish_reason": reason}

    def _usage(self) -> Json:
        job = self._generation.job
        written = sum(len(reply.token_ids) for reply in self.replies.values())
        return {
            "prompt_tokens": job.prompt_tokens,
            "completion_tokens": written,
            "total_tokens": job.prompt_tokens + written,
            "prompt_tokens_details": {"cached_tokens": job.cached_tokens},
        }

    def _extension(self) -> Json:
        replies = self.replies.values()
        notices = (notice for reply in replies for notice in reply.warnings)
        return extension(notices, sum(reply.rewinds for reply in replies))


def extension(notices: Iterable[Notice], rewinds: int = 0) -> Json:
    warnings = [asdict(notice) for notice in dict.fromkeys(notices)]
    return {"logitsmith": {"warnings": warnings, "rewinds": rewinds}}


def _traced(step: Step, vocabulary: TokenTable) -> Json:
    """For the playground."""
    return {
        "undone": [{"text": t, "cause": cause and cause._asdict()} for t, cause in step.undone],
        "token": step.token,
        "text": step.text,
        "ends": step.token in vocabulary.end_ids,
        "odds": [o._asdict() | {"bytes": list(vocabulary.pieces[o.id])} for o in step.odds],
    }


def _chat_logprobs(scores: Sequence[Logprob]) -> Json:
    def entry(score: Logprob) -> Json:
        return {"token": score.text, "logprob": _number(score), "bytes": list(score.bytes)}

    content = [
        entry(score) | {"top_logprobs": list(map(entry, score.top))} for score in paced(scores, 16)
    ]
    return {"content": content, "refusal": None}


def _completion_logprobs(scores: Sequence[Logprob]) -> Json:
    return {
        "tokens": list(map(_name, scores)),
        "token_logprobs": list(map(_number, scores)),
        "top_logprobs": list(map(_alternatives, paced(scores, 16))),
        "text_offset": [score.offset for score in scores],
    }


def _alternatives(score: Logprob) -> Json | None:
    """As in OpenAI's, the token itself is always among them."""
    if score.logprob is None:
        return None
    best: Json = {}
    for option in (*score.top, score):
        best.setdefault(_name(option), _number(option))
    return best


def _name(score: Logprob) -> str:
    if score.text.encode() == score.bytes:
        return score.text
    return "bytes:" + "".join(f"\\x{byte:02x}" for byte in score.bytes)


def _number(score: Logprob) -> float | None:
    return None if score.logprob is None else max(score.logprob, _IMPOSSIBLE)
