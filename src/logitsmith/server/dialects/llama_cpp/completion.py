"""llama-server's `/completion`."""

import codecs
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from logitsmith.api.replies import Delta, Logprob, Reply
from logitsmith.backends.backend import Backend, Completion
from logitsmith.chat.fields import validated
from logitsmith.errors import LogitsmithError, Notice, RequestError
from logitsmith.pacing import paced
from logitsmith.server.dialects.llama_cpp.settings import (
    NO_SLOT,
    ResultFields,
    generation_settings,
    understood,
)
from logitsmith.server.dialects.openai.choices import token_entry
from logitsmith.server.dialects.openai.completions import prompts_of
from logitsmith.server.dialects.openai.conventions import error_body
from logitsmith.server.exchange import Exchange
from logitsmith.server.reader import GENERATION, Json, Reader, extension

_NO_IDS = Notice(
    "control_unused", "return_tokens", "The reply's token ids are not known. Use /tokenize."
)


class LlamaCppExchange(Exchange):
    """`/completion`. Each choice has a result of its own, and several are sent as a list."""

    known = ("prompt", *(name for name in GENERATION if name != "echo"), *ResultFields.model_fields)

    def __init__(self, reader: Reader, body: Json) -> None:
        self._began = time.monotonic()
        fields, notices = reader.fields(understood(body), self.known)
        self._result_fields = validated(ResultFields, fields)
        self._prompts = prompts_of(fields.get("prompt"))
        request = reader.request(self._prompts, fields, notices)
        choices = request.options.n * len(self._prompts)
        for name in ("stop", "grammar"):  # each result has them among its settings
            reader.check_echo(getattr(request.options, name), name, times=choices)
        super().__init__(reader, request._replace(stream=self._result_fields.stream))
        self.is_large |= choices > 1
        self._options = request.options
        self._texts = [_as_text(prompt, reader.backend) for prompt in self._prompts]
        self._sent = Counter[int]()  # tokens, by choice

    def whole(self, deltas: Iterable[Delta]) -> Json | list[Json]:
        self.replies.update((delta.choice, delta.reply) for delta in deltas if delta.reply)
        results = []
        for index, reply in sorted(self.replies.items()):
            ids = reply.token_ids if self._result_fields.return_tokens else []
            if self._result_fields.return_tokens and reply.text and not ids:
                reply = replace(reply, warnings=[*reply.warnings, _NO_IDS])
            result = self._result(index, reply) | {"content": reply.text, "tokens": ids}
            if reply.logprobs:
                result["completion_probabilities"] = list(map(_odds, paced(reply.logprobs, 16)))
            results.append(self._selected(result, reply))
        return results if len(results) > 1 else results[0]

    def events(self, delta: Delta) -> Iterator[Json]:
        index = delta.choice
        for text, ids, scores in _by_token(delta):
            self._sent[index] += len(ids) or 1  # an upstream's text may come without its ids
            chunk = self._progress(index, self._sent[index]) | {"content": text, "tokens": ids}
            if scores:
                chunk["completion_probabilities"] = list(map(_odds, scores))
            if self._result_fields.timings_per_token:
                chunk["timings"] = self._timings(self._sent[index])
            yield chunk
        if reply := delta.reply:
            self.replies[index] = reply
            yield self._selected(self._result(index, reply), reply)

    def last_events(self, error: LogitsmithError | None) -> list[Json | bytes]:
        return [error_body(error)] if error else []

    def _progress(self, index: int, written: int) -> Json:
        """Returns the fields that every result and every chunk has."""
        return {
            "index": index,
            "content": "",
            "tokens": [],
            "id_slot": NO_SLOT,
            "stop": False,
            "tokens_predicted": written,
            "tokens_evaluated": self._prompt_length(index),
        }

    def _prompt_length(self, index: int) -> int:
        lengths = self.job.prompt_lengths
        return lengths[index // self._options.n] if lengths else self.job.prompt_tokens

    def _result(self, index: int, reply: Reply) -> Json:
        """Returns what is said of a finished reply, other than its text."""
        stop_types = {"stop": "word" if reply.stop_string else "eos", "length": "limit"}
        return self._progress(index, reply.completion_tokens) | {
            "stop": True,
            "model": self._model,
            "generation_settings": generation_settings(self._options, self._result_fields),
            "prompt": self._texts[index // self._options.n],
            "has_new_line": "\n" in reply.text,
            "truncated": any(notice.code == "context_full" for notice in reply.warnings),
            "stop_type": stop_types.get(reply.finish_reason, "none"),
            "stopping_word": reply.stop_string or "",
            "tokens_cached": self._prompt_length(index) + reply.completion_tokens,
            "timings": self._timings(reply.completion_tokens),
        }

    def _timings(self, written: int) -> Json:
        """The prompt's timings cover all the request's prompts, and any wait for a slot."""
        job = self.job
        now = time.monotonic()
        first = job.first_logits_at or now
        timings: Json = {"cache_n": job.cached_tokens}
        for phase, count, seconds in (
            ("prompt", job.prompt_tokens - job.cached_tokens, first - self._began),
            ("predicted", written, now - first),
        ):
            timings[f"{phase}_n"] = count
            timings[f"{phase}_ms"] = 1000 * seconds
            timings[f"{phase}_per_token_ms"] = 1000 * seconds / count if count else 0.0
            timings[f"{phase}_per_second"] = count / seconds if seconds else 0.0
        return timings

    def _selected(self, result: Json, reply: Reply) -> Json:
        """Keeps the `response_fields`, which are paths such as "timings/prompt_n", and warnings."""
        selected = {} if self._result_fields.response_fields else result
        for path in self._result_fields.response_fields:
            value: Any = result
            with suppress(KeyError, TypeError):
                for key in path.split("/"):
                    value = value[key]
                selected[path] = value
        return selected | extension(reply.warnings, reply)


def _as_text(prompt: Completion, backend: Backend) -> str:
    """Returns a prompt as its result repeats it. Behind a proxy, ids may have no known text."""
    if isinstance(prompt.prompt, list):
        with suppress(RequestError):
            return backend.vocabulary.decode(prompt.prompt)
    return prompt.prompt if isinstance(prompt.prompt, str) else ""


def _by_token(delta: Delta) -> Iterator[tuple[str, list[int], list[Logprob]]]:
    """Yields a delta's text, ids and logprobs: with logprobs, for one token at a time.

    Text that was held back arrives several tokens at once, but SillyTavern reads only the first
    logprob of a chunk.
    """
    rest = delta.text
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for score in delta.logprobs[:-1]:
        length = len(decoder.decode(score.bytes))
        yield rest[:length], [score.id], [score]
        rest = rest[length:]
    if delta.logprobs:
        last = delta.logprobs[-1]
        yield rest, [last.id], [last]
    elif rest:
        yield rest, list(delta.token_ids), []


def _odds(score: Logprob) -> Json:
    """`content` is the older name of `token`, which SillyTavern reads when it does not stream."""
    top = [{"id": rival.id} | token_entry(rival) for rival in score.top]
    return {"id": score.id, **token_entry(score), "content": score.text, "top_logprobs": top}
