"""`Model`: generation from Python. It only delegates."""

import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from queue import SimpleQueue
from typing import Any, Self, overload

from logitsmith import hub
from logitsmith.backends.local.backend import Runtime
from logitsmith.backends.local.job import Event, Job
from logitsmith.decoding.options import for_completion, parse_options
from logitsmith.decoding.plan import Prompt
from logitsmith.decoding.reply import Decision, Piece, Reply
from logitsmith.engines.engine import Resources
from logitsmith.errors import GenerationError, LogitsmithError, RequestError
from logitsmith.rules.fields import rules_from_fields
from logitsmith.vocab.vocabulary import Vocabulary

Messages = str | Sequence[Mapping[str, Any]]
RawPrompt = str | Sequence[int]


class Stream(Iterator[str]):
    """A reply's text, piece by piece. Closing or dropping it stops the work."""

    def __init__(self, model: "Model", job: Job) -> None:
        self._model = model  # kept alive while its reply is read
        self._pieces = _run(model._runtime, job)
        self._reply: Reply | None = None
        self._cancel = weakref.finalize(self, job.end)  # which also wakes a waiting reader

    def __next__(self) -> str:
        while self._cancel.alive and (piece := next(self._pieces, None)):
            self._reply = piece.reply
            if piece.text:
                return piece.text
        raise StopIteration

    @property
    def reply(self) -> Reply:
        """The whole reply, with its finish reason and warnings, once the stream has ended."""
        if self._reply is None:
            raise GenerationError("The reply is not complete. Read the stream to its end first.")
        return self._reply

    def close(self) -> None:
        """From any thread."""
        self._cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Model:
    """Safe to share among threads, whose calls are batched. Options are the HTTP fields."""

    def __init__(self, runtime: Runtime) -> None:
        if not isinstance(runtime, Runtime):
            raise RequestError("Open a model with Model.load(name).")
        self._runtime = runtime
        self._vocabulary = Vocabulary(runtime.vocabulary)
        self._close = weakref.finalize(self, runtime.scheduler.close)

    @staticmethod
    def load(
        source: hub.Source,
        *,
        parallel: int = Resources().parallel,
        context: int | None = None,
        threads: int | None = None,
        gpu_layers: int = Resources().gpu_layers,
        engine: str | None = None,
        cache_type: str | None = None,
        cache_ram: int = Resources().cache_ram,
    ) -> "Model":
        """From a GGUF path, `repo:quant` on the hub, or a safetensors repo or folder.

        `engine` is "llama.cpp" or "transformers"; by default, the first that can run the model.
        """
        resources = Resources(parallel, context, threads, gpu_layers, engine, cache_type, cache_ram)
        return Model(Runtime.load(source, resources))

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    @overload
    def chat(self, messages: Messages, *, n: None = None, **options: Any) -> Reply: ...
    @overload
    def chat(self, messages: Messages, *, n: int, **options: Any) -> list[Reply]: ...
    def chat(self, messages: Messages, **options: Any) -> Reply | list[Reply]:
        """Answers a string or a list of messages. With `n`, returns a list of that many."""
        return self._replies(self._chat_prompt(messages), _for_chat(options))

    @overload
    def complete(self, prompt: RawPrompt, *, n: None = None, **options: Any) -> Reply: ...
    @overload
    def complete(self, prompt: RawPrompt, *, n: int, **options: Any) -> list[Reply]: ...
    def complete(self, prompt: RawPrompt, **options: Any) -> Reply | list[Reply]:
        """Continues a text or a list of token ids, by 16 tokens unless `max_tokens` is given."""
        return self._replies(self._runtime.prompter.raw(prompt), for_completion(options))

    def stream_chat(self, messages: Messages, **options: Any) -> Stream:
        return self._stream(self._chat_prompt(messages), _for_chat(options))

    def stream_complete(self, prompt: RawPrompt, **options: Any) -> Stream:
        return self._stream(self._runtime.prompter.raw(prompt), for_completion(options))

    def choose(
        self,
        messages: Messages,
        options: Iterable[str],
        *,
        raw: bool = False,
        repeatable: bool = False,
    ) -> Decision:
        """How likely each option is as the whole answer; if `raw`, as the text's next words."""
        prompt = self._runtime.prompter.raw(messages) if raw else self._chat_prompt(messages)
        ballot = self._runtime.ballot(prompt, options, chat=not raw, repeatable=repeatable)
        list(_run(self._runtime, ballot.job))
        return ballot.decision()

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {self._runtime.name}>"

    def _chat_prompt(self, messages: Messages) -> Prompt:
        listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return self._runtime.prompter.chat(listed)

    def _job(self, prompt: Prompt, fields: dict[str, Any], *, stream: bool) -> Job:
        if "stream" in fields:
            raise RequestError("To stream, call stream_chat or stream_complete.", param="stream")
        options = parse_options(fields)
        if stream and options.n > 1:
            raise RequestError("A stream is one reply. Leave out n, or open several.", param="n")
        rules, notices = rules_from_fields(fields, self._runtime.vocabulary)
        return self._runtime.generation([prompt], options, rules, notices, stream=stream)

    def _replies(self, prompt: Prompt, fields: dict[str, Any]) -> Reply | list[Reply]:
        pieces = _run(self._runtime, self._job(prompt, fields, stream=False))
        replies = [p.reply for p in sorted(pieces, key=lambda piece: piece.choice) if p.reply]
        return replies[0] if fields.get("n") is None else replies

    def _stream(self, prompt: Prompt, fields: dict[str, Any]) -> Stream:
        return Stream(self, self._job(prompt, fields, stream=True))


def _for_chat(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("echo"):
        raise RequestError("echo is for complete, not chat. Leave it out.", param="echo")
    return options


def _run(runtime: Runtime, job: Job) -> Iterator[Piece]:
    """The work begins with the first `next`; the job can be ended before that."""
    events: SimpleQueue[Event] = SimpleQueue()
    job.emit = events.put

    def pieces() -> Iterator[Piece]:
        runtime.scheduler.submit(job)
        try:
            while (event := events.get()) is not None:
                if isinstance(event, LogitsmithError):
                    raise event
                yield event
        finally:
            job.cancel()

    return pieces()
