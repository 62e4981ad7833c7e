"""A server on loopback that plays an upstream: its habits, its faults, and a scripted model.

By default it follows OpenAI's documented format, and continues a message as vLLM and SGLang do.
A model is a function from the reply so far to the logits of some next tokens; "" is the end.
A raw reply spells its thought as <think>...</think>, and a call as <call>name arguments</call>.
"""

import asyncio
import json
import math
import random
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from aiohttp import web

from logitsmith import Model

END_NAME = "<|im_end|>"
FOX = "The| quick| brown| fox| jumps| over| the| lazy| dog|."
_MARKERS = {"<think>": "reasoning", "</think>": "content", "<call>": "call", "</call>": "content"}
_OPENAI_FIELDS = {
    "model",
    "messages",
    "stream",
    "stream_options",
    "max_completion_tokens",
    "seed",
    "logprobs",
    "top_logprobs",
    "temperature",
    "logit_bias",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
}
_MESSAGE_TEXTS = ("role", "reasoning_content", "name", "tool_call_id")
_MESSAGE_KEYS = {*_MESSAGE_TEXTS, "content", "tool_calls"}


def saying(*scripts, gap=3.0):
    """A model that wants the first script, and failing that the next, whose logits are `gap` lower.

    A script is a list of tokens, or a text in which `|` parts them.
    """
    scripts = [script.split("|") if isinstance(script, str) else script for script in scripts]

    def model(written):
        logits = {}
        for rank, script in enumerate(scripts):
            text = ""
            for token in [*script, ""]:
                text += token
                if text.startswith(written) and (len(text) > len(written) or not token):
                    logits.setdefault(text[len(written) :], -gap * rank)
                    break
        return logits or {"": 0.0}

    return model


@dataclass
class Fake:
    """Change any field between requests. A proxy tries the habits only once for each model."""

    model: object = saying("a| cat|.", "a| dog|.")
    kind: str = "other"  # or "llamacpp", "vllm", "sglang" or "ollama"
    context: int = 1 << 20  # in vLLM and SGLang, a prompt's token is one character
    continues: str | None = "flag"  # or "bare"; with None it closes the message, with no error
    continues_thought: bool = False
    repeats_prefill: bool = False
    logprobs: str | None = "streamed"  # or "whole", only when it does not stream
    takes_bias: bool = True
    is_picky: bool = False  # as OpenAI: refuses unknown keys and max_tokens; has no completions
    thinks: bool = False  # when it is tried
    crams_thought: bool = False  # its template has no line breaks round one
    hides_markers: bool = False  # of a thought in a raw text, as Ollama does if they are special
    obeys: object = None  # the model once it is told what to avoid
    when_warm: object = None  # the model at a temperature above 0, or once it has any advice
    garbles: random.Random | None = None  # cuts and joins chunks, and drops their logprobs
    fault: object = None  # a coroutine function that answers instead, given the request
    breaks_after: tuple | None = None  # so many chunks, and a function like `fault` for the rest
    pace: float = 0.0  # seconds for each token
    key: str | None = None
    template: str = "{{ messages }}"
    bodies: list = field(default_factory=list)  # of the requests, other than the trials
    headers: list = field(default_factory=list)
    writing: int = 0
    written: int = 0  # tokens
    closed_early: int = 0
    url: str = ""

    @property
    def _counts_characters(self):
        return self.kind in ("vllm", "sglang")

    async def answer(self, request):
        path = request.path
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return error(401, f"Incorrect API key: {request.headers.get('Authorization')}")
        if request.method == "GET":
            if path == "/v1/models":
                about = {"owned_by": self.kind}
                if self._counts_characters:
                    about["max_model_len"] = self.context
                models = [{"id": name, **about} for name in ("first", "second")]
                return web.json_response({"object": "list", "data": models})
            if path == "/api/ps" and self.kind == "ollama":
                loaded = {"name": "first:latest", "context_length": self.context}
                return web.json_response({"models": [loaded]})
            if path == "/props":
                return web.json_response({"chat_template": self.template, "eos_token": END_NAME})
            return (
                web.Response(text="Ollama is running")
                if self.kind == "ollama"
                else error(404, "No")
            )
        body = await request.json()
        is_trial = "quick brown fox" in json.dumps(body) + "".join(map(chr, body.get("tokens", ())))
        if not is_trial:
            self.bodies.append(body)
            self.headers.append(request.headers)
            if self.fault:
                return await self.fault(request)
        if body.get("model") not in ("first", "second"):
            return error(404, "No such model")
        if fault := next(self._message_faults(body), None):
            return error(400, fault)
        if rendered := self._rendered(path, body):
            return web.json_response(rendered)
        if refusal := self._refusal(path, body):
            return refusal
        self.writing += 1
        try:
            return await self._write(request, body, is_trial)
        except (ConnectionError, asyncio.CancelledError):
            self.closed_early += 1
            raise asyncio.CancelledError from None  # which aiohttp does not log
        finally:
            self.writing -= 1

    def _message_faults(self, body):
        for message in body.get("messages", ()):
            yield from _faults_to_llama_server(message)
            if self.is_picky:
                yield from _faults_to_openai(message)

    def _rendered(self, path, body):
        prompt = (
            "".join(f"[{m['role']}] {m.get('content')}\n" for m in body.get("messages", ()))
            + "[me]"
        )
        match self.kind, path:
            case "llamacpp", "/apply-template":
                return {"prompt": prompt + self._begun(body) * self.crams_thought}
            case "vllm", "/tokenize":
                tokens = [*map(ord, body.get("prompt", prompt))]
                return {"tokens": tokens, "count": len(tokens), "max_model_len": self.context}
            case "vllm", "/detokenize":
                return {"prompt": "".join(map(chr, body["tokens"]))}
            case "ollama", _ if body.get("_debug_render_only"):
                return {"_debug_info": {"rendered_template": prompt}}
        return None

    def _refusal(self, path, body):
        routes = ["/v1/chat/completions"]
        routes += (
            []
            if self.is_picky
            else ["/api/generate" if self.kind == "ollama" else "/v1/completions"]
        )
        if path not in routes:
            return error(404, "No such route")
        if self.is_picky and (unknown := body.keys() - _OPENAI_FIELDS):
            return error(400, f"Unknown parameter: {min(unknown)}")
        if self.kind == "llamacpp" and all(map(body.get, ("tools", "stream", "logprobs"))):
            return error(400, "logprobs is not supported with tools + stream")
        # SGLang refuses a limit that does not fit, and vLLM did until it began to lower it itself.
        is_counted = self._counts_characters and "prompt" in body
        if is_counted and len(body["prompt"]) + self._limit(body) > self.context:
            return error(400, f"This model's maximum context length is {self.context} tokens")
        return None

    def _limit(self, body):
        """Returns the most tokens that a request gets. A null limit counts as none."""
        options = body.get("options", body)
        for name in ("max_tokens", "max_completion_tokens", "num_predict"):
            if options.get(name) not in (None, -1):
                return options[name]
        return 16 if self._counts_characters and "prompt" in body else 1 << 30

    def _begun(self, body):
        """Returns the raw reply that a request goes on from. A completion's follows "[me]"."""
        if "tokens" in body:
            return ""
        if "prompt" in body:
            return "" if isinstance(body["prompt"], list) else body["prompt"].rpartition("[me]")[2]
        last = body["messages"][-1]
        is_asked = self.continues == "bare" or (
            self.continues and body.get("continue_final_message")
        )
        if last["role"] != "assistant" or not is_asked:
            return ""
        if not (thought := last.get("reasoning_content")):
            return last["content"]
        if last["content"] or body.get("continue_final_message") == "content":
            return f"<think>{thought}</think>{last['content']}"
        return f"<think>{thought}" if self.continues_thought else ""

    def _tokens(self, body, is_trial):
        """Yields each token with all the logprobs at its position, and None at the limit."""
        options, written = body.get("options", body), self._begun(body)
        model = self.obeys if self.obeys and "Do not write" in json.dumps(body) else self.model
        is_peek = body.get("max_tokens") == 1 and body.get("logprobs")
        is_advised = re.search("Do not write|answer must|was cut off", json.dumps(body))
        if self.when_warm and (options.get("temperature") or is_advised) and not is_peek:
            model = self.when_warm
        if is_trial:
            thought = "<think>|I am to repeat this: " + FOX
            model = saying(*[f"{thought}|</think>|{FOX}"] * self.thinks, FOX, thought)
        bias = body.get("logit_bias", {}) if self.takes_bias else {}
        rng, temperature = (
            random.Random(options.get("seed", self.written)),
            options.get("temperature", 1),
        )
        for _ in range(self._limit(body)):
            logits = {"ab": 0.0} if is_trial and "2000" in bias else model(written)
            total = math.log(sum(map(math.exp, logits.values())))
            top = {t: logits[t] - total for t in sorted(logits, key=logits.get, reverse=True)}
            token = next(iter(top))
            if temperature and not is_trial:
                (token,) = rng.choices([*top], [math.exp(n / temperature) for n in top.values()])
            self.written += not is_trial
            yield token, top
            if not token:
                return
            written += token
        yield None, {}

    def _chunks(self, body, is_trial):
        """Yields a field, a text and its logprobs for each token; then the finish reason."""
        is_chat, begun = "messages" in body, self._begun(body)
        part = "reasoning" if begun.startswith("<think>") and "</think>" not in begun else "content"
        wanted = body.get("top_logprobs") if is_chat or "raw" in body else body.get("logprobs")
        if self.logprobs is None or (self.logprobs == "whole" and body.get("stream")):
            wanted = None
        if is_chat and self.repeats_prefill and begun:
            yield part, begun.rpartition("think>")[2], []
        for token, top in self._tokens(body, is_trial):
            if token is None:
                yield "finish", "length", []
                return
            rivals = [{"token": t or END_NAME, "logprob": n} for t, n in top.items()][:wanted]
            scores = [{"token": token, "logprob": top[token], "top_logprobs": rivals}]
            if is_chat and token in _MARKERS:
                part = _MARKERS[token]
                yield "marker", token, []
            elif not (self.hides_markers and token in _MARKERS):
                yield part if is_chat else "text", token, [] if wanted is None else scores
        yield "finish", "stop", []

    def _garbled(self, chunks):
        rng, last = self.garbles, None
        for chunk in chunks:
            part, text, scores = chunk
            if last and last[0] == part and part not in ("marker", "finish") and rng.random() < 0.3:
                last = part, last[1] + text, last[2] + scores
                continue
            yield from [last] if last else []
            last, at = chunk, rng.randrange(len(text) + 1)
            if part not in ("marker", "finish") and rng.random() < 0.2:
                yield part, text[:at], rng.choice([[], scores])
                last = part, text[at:], rng.choice([[], scores])
            elif rng.random() < 0.1:
                last = part, text, []
        yield last

    def _events(self, body, is_trial):
        chunks, count, calls = self._chunks(body, is_trial), 0, -1
        prompt = 10 + len(self._begun(body).split())
        if self._counts_characters and "prompt" in body:
            prompt = len(body["prompt"])
        if self.kind == "llamacpp" and body.get("return_progress"):
            yield {"choices": [], "prompt_progress": {"total": prompt, "cache": 0}}
        is_counting = body.get("stream_options", {}).get("continuous_usage_stats")
        for part, text, scores in (
            self._garbled(chunks) if self.garbles and not is_trial else chunks
        ):
            choice = {"logprobs": {"content": scores} if scores else None}
            count += part != "finish"
            if part == "finish":
                choice["finish_reason"] = "tool_calls" if calls >= 0 and text == "stop" else text
            elif part == "marker":
                calls, is_named = calls + (text == "<call>"), False
            elif part == "text":
                choice["text"] = text
                if scores and "raw" not in body:  # the older format
                    tops = [{t["token"]: t["logprob"] for t in s["top_logprobs"]} for s in scores]
                    names, numbers = [s["token"] for s in scores], [s["logprob"] for s in scores]
                    choice["logprobs"] = {
                        "tokens": names,
                        "token_logprobs": numbers,
                        "top_logprobs": tops,
                    }
            elif part == "call":
                call = {"index": calls, "function": {"arguments": text}}
                if not is_named:
                    name, space, rest = text.partition(" ")
                    call |= {"id": f"id{calls}", "function": {"name": name, "arguments": rest}}
                    is_named = bool(space)
                choice["delta"] = {"tool_calls": [call]}
            else:
                choice["delta"] = {"reasoning_content" if part == "reasoning" else part: text}
            usage = {"prompt_tokens": prompt, "completion_tokens": count}
            yield {"choices": [choice], "secret": text, "usage": usage if is_counting else None}
        yield {"choices": [], "usage": usage}

    async def _write(self, request, body, is_trial):
        events, is_native = self._events(body, is_trial), "raw" in body
        if not body.get("stream"):
            first, *_, last = events
            if not is_native:
                first["usage"] = last["usage"]
            return web.json_response(next(_native([first])) if is_native else first)
        kind = "application/x-ndjson" if is_native else "text/event-stream"
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(request)
        began = asyncio.get_running_loop().time()
        for number, event in enumerate(_native(events) if is_native else events):
            if self.breaks_after and number == self.breaks_after[0] and not is_trial:
                await self.breaks_after[1](request, response)
                return response
            if self.pace and not is_trial:
                await asyncio.sleep(
                    began + self.pace * (number + 1) - asyncio.get_running_loop().time()
                )
            line = json.dumps(event, ensure_ascii=not self.garbles).encode()
            data = line + b"\n" if is_native else b"data: " + line + b"\r\n\r\n"
            at = self.garbles.randrange(len(data)) if self.garbles else 0
            for some in filter(None, (data[:at], data[at:])):
                await response.write(some)
                await asyncio.sleep(0)
        with suppress(ConnectionError):
            await response.write_eof(b"" if is_native else b"data: [DONE]\n\n")
        return response


def _faults_to_llama_server(message):
    """Yields each reason for which llama-server would refuse a message."""
    if "role" not in message:
        yield "Missing 'role' in message"
    for key in _MESSAGE_TEXTS:
        if not isinstance(message.get(key, ""), str):
            yield f"'{key}' must be a string"
    only_calls = message.get("role") == "assistant" and "tool_calls" in message
    if "content" not in message and not only_calls:
        yield "Expected 'content' or 'tool_calls'"
    content = message.get("content")
    if not isinstance(content, str | list | None):
        yield "Expected 'content' to be a string or an array"
    if isinstance(content, list) and not all("type" in part for part in content):
        yield "Missing content part type"
    for call in message.get("tool_calls") or ():
        function = call.get("function", {})
        if call.get("type") != "function":
            yield "Missing tool call type"
        if not isinstance(function.get("name"), str) or "arguments" not in function:
            yield "Missing tool call name or arguments"
        if not isinstance(call.get("id", ""), str):
            yield "A tool call's id must be a string"


def _faults_to_openai(message):
    """Yields each further reason for which the strict hosted APIs would refuse a message."""
    for key, value in message.items():
        if key not in _MESSAGE_KEYS:
            yield f"Unknown parameter: messages.{key}"
        elif value is None and key != "content":
            yield f"Invalid type for messages.{key}: null"


def _native(events):
    """Yields the lines of Ollama's /api/generate."""
    reason = None
    for event in events:
        if usage := event.get("usage"):
            counts = {
                "prompt_eval_count": usage["prompt_tokens"],
                "eval_count": usage["completion_tokens"],
            }
            yield {"response": "", "done": True, "done_reason": reason, **counts}
        elif not (reason := (choice := event["choices"][0]).get("finish_reason")):
            scores = (choice["logprobs"] or {}).get("content")
            yield {"response": choice["text"], "done": False, "logprobs": scores}


def error(status, message, **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


@contextmanager
def on_loopback(answer, tls=None, port=0):
    """Serves a handler of aiohttp's on a thread, and yields its port."""
    loop = asyncio.new_event_loop()

    async def start():
        server = web.Server(answer, handler_cancellation=True, access_log=None)
        await (runner := web.ServerRunner(server, shutdown_timeout=0.01)).setup()
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024, ssl_context=tls).start()
        return runner

    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield runner.addresses[0][1]
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def faking(*scripts, **habits):
    """Yields a running `Fake`."""
    fake = Fake(saying(*scripts), **habits) if scripts else Fake(**habits)
    with on_loopback(fake.answer) as port:
        fake.url = f"http://127.0.0.1:{port}"
        yield fake


@contextmanager
def connected(*scripts, timeout=30, vocabulary=None, **habits):
    """Yields a `Model` in front of a fake, which is its `fake`."""
    with faking(*scripts, **habits) as fake:
        given = {"api_key": fake.key, "timeout": timeout, "vocabulary": vocabulary}
        with Model.connect(fake.url, "first", **given) as model:
            model.fake = fake
            yield model
