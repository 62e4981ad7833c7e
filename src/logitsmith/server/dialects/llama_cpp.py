"""llama-server's own routes: `/completion`, `/props` and `/apply-template`."""

import codecs
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import PureWindowsPath
from typing import Annotated, Any

from pydantic import BaseModel, Field

from logitsmith.api.replies import Delta, Logprob, Reply
from logitsmith.backends.backend import Backend, Completion
from logitsmith.chat.fields import CHAT_FIELDS, validated
from logitsmith.decoding.options import Options, parse_options
from logitsmith.errors import LogitsmithError, Notice, RequestError
from logitsmith.pacing import paced
from logitsmith.sampling.samplers import STEPS, Settings
from logitsmith.server.dialects.completions import prompts_of
from logitsmith.server.dialects.dialect import Dialect
from logitsmith.server.dialects.openai import token_entry
from logitsmith.server.fields import unsupported
from logitsmith.server.http.errors import error_body
from logitsmith.server.reader import GENERATION, Json, Reader, extension

_RANDOM_SEED = 2**32 - 1
_NO_SLOT = -1
# An upstream may name a model by its path, on any system. A hub's owner/repo:file.gguf is no path.
_PATH = re.compile(r"[/~.]|[A-Za-z]:/|.*\\|[^:]*\.gguf$")
_NO_IDS = Notice(
    "control_unused", "return_tokens", "The reply's token ids are not known. Use /tokenize."
)
# Controls that we lack, each with the value at which it asks for nothing. SillyTavern sends many
# of them with every request. At any other value, one is an unknown field, and gets that warning.
IDLE_AT = {
    "add_bos_token": True,
    "backend_sampling": False,
    "cache_prompt": True,
    "echo": False,
    "guidance_scale": 1,
    "id_slot": _NO_SLOT,
    "include_reasoning": True,
    "max_tokens_second": 0,
    "n_cache_reuse": 0,
    "n_discard": 0,
    "n_keep": 0,
    "negative_prompt": "",
    "rep_pen_slope": 1,
    "return_progress": False,
    "skew": 0,
    "skip_special_tokens": True,
    "verbose": False,
}
# SillyTavern's notes to itself, and its copies of a setting under the names of other servers.
_BOOKKEEPING = ("api_type", "api_server", "num_ctx", "truncation_length")
_COPIES = {
    "num_predict": "n_predict",
    "dynamic_temperature": "dynatemp_range",
    "dynatemp_low": "dynatemp_range",
    "dynatemp_high": "dynatemp_range",
}
# llama-server's controls without which a reply would be wrong, and what to do instead.
_REFUSED = {
    "grammar_lazy": "Use tools, on /v1/chat/completions.",
    "lora": "Merge the adapter into the model.",
    "n_indent": "Use stop.",
    "post_sampling_probs": 'For the odds after the rules, set logprobs_mode to "rules".',
    "t_max_predict_ms": "Use n_predict.",
}
# Its settings for what we lack. A client with typed results expects to find them.
_ALWAYS_SET = {
    "backend_sampling": False,
    "grammar_lazy": False,
    "grammar_triggers": [],
    "lora": [],
    "n_discard": 0,
    "n_keep": 0,
    "post_sampling_probs": False,
    "preserved_tokens": [],
}


class Delivery(BaseModel):
    """The fields that say how the reply is sent."""

    stream: bool = False
    return_tokens: bool = False
    timings_per_token: bool = False
    response_fields: list[Annotated[str, Field(max_length=128)]] = Field(default=[], max_length=64)


class LlamaCppDialect(Dialect):
    """`/completion`. Each choice has a result of its own, and several are sent as a list."""

    known = ("prompt", *(n for n in GENERATION if n != "echo"), *Delivery.model_fields)

    def __init__(self, reader: Reader, body: Json) -> None:
        self._began = time.monotonic()
        fields, notices = reader.fields(_understood(body), self.known)
        self._delivery = delivery = validated(Delivery, fields)
        self._prompts = prompts_of(fields.get("prompt"))
        request = reader.request(self._prompts, fields, notices)
        choices = request.options.n * len(self._prompts)
        for name in ("stop", "grammar"):  # each result has them among its settings
            reader.check_echo(getattr(request.options, name), name, times=choices)
        super().__init__(reader, request._replace(stream=delivery.stream))
        self.is_large |= choices > 1
        self._options = request.options
        self._texts = [_as_text(prompt, reader.backend) for prompt in self._prompts]
        self._sent = Counter[int]()  # tokens, by choice

    def whole(self, deltas: Iterable[Delta]) -> Json | list[Json]:
        self.replies.update((delta.choice, delta.reply) for delta in deltas if delta.reply)
        results = []
        for index, reply in sorted(self.replies.items()):
            ids = reply.token_ids if self._delivery.return_tokens else []
            if self._delivery.return_tokens and reply.text and not ids:
                reply = replace(reply, warnings=[*reply.warnings, _NO_IDS])
            result = self._result(index, reply) | {"content": reply.text, "tokens": ids}
            if reply.logprobs:
                result["completion_probabilities"] = [*map(_odds, paced(reply.logprobs, 16))]
            results.append(self._selected(result, reply))
        return results if len(results) > 1 else results[0]

    def events(self, delta: Delta) -> Iterator[Json]:
        index = delta.choice
        for text, ids, scores in _by_token(delta):
            self._sent[index] += len(ids) or 1  # an upstream's text may come without its ids
            chunk = self._progress(index, self._sent[index]) | {"content": text, "tokens": ids}
            if scores:
                chunk["completion_probabilities"] = [*map(_odds, scores)]
            if self._delivery.timings_per_token:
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
            "id_slot": _NO_SLOT,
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
            "generation_settings": _settings(self._options, self._delivery),
            "prompt": self._texts[index // self._options.n],
            "has_new_line": "\n" in reply.text,
            "truncated": any(notice.code == "context_full" for notice in reply.warnings),
            "stop_type": stop_types.get(reply.finish_reason, "none"),
            "stopping_word": reply.stop_string or "",
            "tokens_cached": self._prompt_length(index) + reply.completion_tokens,
            "timings": self._timings(reply.completion_tokens),
        }

    def _timings(self, written: int) -> Json:
        """Those of the prompt are for all of the request's, and include any wait for a slot."""
        job, now = self.job, time.monotonic()
        first = job.first_logits_at or now
        timings: Json = {"cache_n": job.cached_tokens}
        for phase, count, seconds in (
            ("prompt", job.prompt_tokens - job.cached_tokens, first - self._began),
            ("predicted", written, now - first),
        ):
            timings[f"{phase}_n"], timings[f"{phase}_ms"] = count, 1000 * seconds
            timings[f"{phase}_per_token_ms"] = 1000 * seconds / count if count else 0.0
            timings[f"{phase}_per_second"] = count / seconds if seconds else 0.0
        return timings

    def _selected(self, result: Json, reply: Reply) -> Json:
        """Keeps the `response_fields`, which are paths such as "timings/prompt_n", and warnings."""
        selected = {} if self._delivery.response_fields else result
        for path in self._delivery.response_fields:
            value: Any = result
            with suppress(KeyError, TypeError):
                for key in path.split("/"):
                    value = value[key]
                selected[path] = value
        return selected | extension(reply.warnings, reply)


def properties(reader: Reader) -> Json:
    """Returns the response of `/props`. In place of the model's path it has only its name."""
    backend = reader.backend
    description = backend.describe(reader.rules)
    defaults = _settings(parse_options({}), Delivery())
    name = PureWindowsPath(backend.name).name if _PATH.match(backend.name) else backend.name
    return {
        "default_generation_settings": {"params": defaults, "n_ctx": backend.context},
        "total_slots": backend.parallel,
        "model_alias": name,
        "model_path": name,
        "modalities": {"vision": False, "video": False, "audio": False},
        "endpoint_slots": False,
        "endpoint_props": False,
        "endpoint_metrics": True,
        "chat_template": description.chat_template,
        "bos_token": description.bos_token,
        "eos_token": description.eos_token,
        "build_info": f"logitsmith {version('logitsmith')}",
        "is_sleeping": False,
    }


def apply_template(reader: Reader, body: Json) -> Json:
    """Returns the response of `/apply-template`. The body may be a whole chat request."""
    fields, notices = reader.fields(body, ("messages", *CHAT_FIELDS, *GENERATION))
    prompt, about_prompt = reader.backend.render(reader.chat(fields), reader.rules)
    return {"prompt": prompt} | extension([*notices, *about_prompt])


def _understood(body: Json) -> Json:
    """Returns a body without what asks for nothing, and with llama-server's special values read."""
    for name, instead in _REFUSED.items():
        if body.get(name) and body[name] != -1:
            raise unsupported(name, instead)
    idle = {*_REFUSED, *_BOOKKEEPING}
    idle |= {name for name, value in IDLE_AT.items() if body.get(name) == value}
    idle |= {name for name, original in _COPIES.items() if original in body}
    fields = {name: value for name, value in body.items() if name not in idle}
    if fields.get("seed") == _RANDOM_SEED:
        fields["seed"] = -1
    if fields.get("json_schema") == {}:
        fields["json_schema"] = {"type": "object"}
    return fields


def _as_text(prompt: Completion, backend: Backend) -> str:
    """Returns a prompt as its result repeats it. Behind a proxy, ids may have no known text."""
    if isinstance(prompt.prompt, list):
        with suppress(RequestError):
            return backend.vocabulary.decode(prompt.prompt)
    return prompt.prompt if isinstance(prompt.prompt, str) else ""


def _settings(options: Options, delivery: Delivery) -> Json:
    """Returns the options under llama-server's names. Rules are left out: some are the server's."""
    most = -1 if options.max_tokens is None else options.max_tokens
    return options.model_dump(include={*Settings.model_fields, "stop", "ignore_eos", "grammar"}) | {
        "seed": _RANDOM_SEED if options.seed in (None, -1) else options.seed,
        "max_tokens": most,
        "n_predict": most,
        "stream": delivery.stream,
        "timings_per_token": delivery.timings_per_token,
        "n_probs": options.alternatives or 0,
        "samplers": ["typ_p" if s == "typical_p" else s for s in options.samplers or STEPS],
        **_ALWAYS_SET,
    }


def _by_token(delta: Delta) -> Iterator[tuple[str, list[int], list[Logprob]]]:
    """Yields a delta's text, ids and logprobs: with logprobs, for one token at a time.

    Text that was held back arrives several tokens at once, but SillyTavern reads only the first
    logprob of a chunk.
    """
    rest, decoder = delta.text, codecs.getincrementaldecoder("utf-8")("replace")
    for score in delta.logprobs[:-1]:
        length = len(decoder.decode(score.bytes))
        yield rest[:length], [score.id], [score]
        rest = rest[length:]
    if last := delta.logprobs[-1:]:
        yield rest, [last[0].id], last
    elif rest:
        yield rest, list(delta.token_ids), []


def _odds(score: Logprob) -> Json:
    """`content` is the older name of `token`, which SillyTavern reads when it does not stream."""
    top = [{"id": rival.id} | token_entry(rival) for rival in score.top]
    return {"id": score.id, **token_entry(score), "content": score.text, "top_logprobs": top}
