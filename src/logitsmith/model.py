"""`Model`: generation from Python. It is a thin face over a backend."""

import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from queue import SimpleQueue
from typing import Any, Unpack, cast, overload

from logitsmith import hub
from logitsmith.api.messages import Message, parse_messages
from logitsmith.api.parts import Part
from logitsmith.api.replies import Decision, Delta, Reply
from logitsmith.backends.backend import (
    DEFAULT_TIMEOUT,
    Backend,
    Chat,
    Completion,
    Event,
    Job,
    Method,
    Relay,
    Request,
    known_vocabulary,
)
from logitsmith.backends.local.backend import LocalBackend
from logitsmith.chat.fields import CHAT_FIELDS
from logitsmith.decoding.options import SAMPLER_FIELDS, for_completion, parse_options
from logitsmith.engines.engine import DEFAULT_CACHE_RAM, Resources
from logitsmith.errors import GenerationError, LogitsmithError, RequestError, needs_extra
from logitsmith.grammar.classes import response_format_of
from logitsmith.keywords import ChatOptions, CompletionOptions
from logitsmith.rules.fields import rules_from_fields
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.vocabulary import Vocabulary, table_of

Messages = str | Sequence[Mapping[str, Any]]
RawPrompt = str | Sequence[int]


class Stream(Iterator[str], AbstractContextManager["Stream"]):
    """A reply's answer, piece by piece. The work begins with the first piece that is asked for.

    Leaving a `with` block, calling `close` or dropping the stream stops the work.
    """

    def __init__(self, model: "Model", job: Job) -> None:
        self._model = model  # kept alive while its reply is read
        self._deltas = _run(model._backend, job)
        self._reply: Reply | None = None
        self._cancel = weakref.finalize(self, job.end)  # which also wakes a waiting reader

    def __next__(self) -> str:
        return next(text for part, text in self.parts() if part == "answer")

    def parts(self) -> Iterator[tuple[Part, str]]:
        """Yields the pieces of the thought too, each after its part: "reasoning" or "answer".

        >>> list(model.stream_chat("What is the capital of France?", max_tokens=1, top_k=1).parts())
        [('answer', 'The')]
        """
        while self._cancel.alive and (delta := next(self._deltas, None)):
            self._reply = delta.reply
            if delta.text:
                yield delta.part, delta.text

    @property
    def reply(self) -> Reply:
        """The whole reply, with its finish reason and warnings, once the stream has ended.

        >>> stream = model.stream_chat("Hello", max_tokens=2, ignore_eos=True)
        >>> "".join(stream) == stream.reply.text, stream.reply.finish_reason
        (True, 'length')
        """
        if self._reply is None:
            raise GenerationError("The reply is not complete. Read the stream to its end first.")
        return self._reply

    def close(self) -> None:
        """Stops the work. Any thread may call it.

        >>> stream = model.stream_chat("Hello")
        >>> stream.close()
        >>> list(stream)
        []
        """
        self._cancel()

    def __exit__(self, *_: object) -> None:
        self.close()


class Model(AbstractContextManager["Model"]):
    """A loaded language model. Threads may share it, and their calls are batched.

    Get one from `Model.load` or `Model.connect`. In the examples, `model` is SmolLM2-135M-Instruct.
    """

    def __init__(self, backend: Backend) -> None:
        if not isinstance(backend, LocalBackend | Relay):
            raise RequestError("Open a model with Model.load(name).")
        self._backend: Backend = backend
        self._close = weakref.finalize(self, backend.close)

    @staticmethod
    def load(
        source: hub.Source,
        *,
        parallel: int | None = None,
        context: int | None = None,
        threads: int | None = None,
        gpu_layers: int = Resources().gpu_layers,
        engine: str | None = None,
        cache_type: str | None = None,
        cache_ram: int = DEFAULT_CACHE_RAM,
        drafts: bool = True,
    ) -> "Model":
        """Loads a model, and downloads it first if need be.

        Args:
            source: A GGUF file, `owner/repo:quant` or `owner/repo:file.gguf` on the Hugging Face
                hub, or a repo or folder of safetensors.
            parallel: How many replies are written at the same time. By default 4, if there is room.
            context: Tokens for one prompt and its reply. By default the model's, up to 32,768,
                as far as memory allows.
            threads: CPU threads. By default one for each core.
            gpu_layers: Layers on the GPU, if there is one; -1 is all.
            engine: "llama.cpp" or "transformers". By default the first that can run the model.
            cache_type: How llama.cpp stores keys and values, such as "q8_0". By default "f16".
            cache_ram: MiB for checkpoints, and for conversations that have lost their slot.
            drafts: Whether to guess tokens ahead and verify them in one step, where that is faster.

        Raises:
            ModelError: The model cannot be found or run.

        >>> with Model.load("HuggingFaceTB/SmolLM2-135M-Instruct", context=512) as model:
        ...     print(model)
        <Model HuggingFaceTB/SmolLM2-135M-Instruct>
        """
        resources = Resources(
            parallel, context, threads, gpu_layers, engine, cache_type, cache_ram, drafts
        )
        return Model(LocalBackend.load(source, resources))

    @staticmethod
    def connect(
        url: str,
        model: str | None = None,
        *,
        api_key: str | None = None,
        vocabulary: Vocabulary | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        method: Method | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> "Model":
        """Uses a model that another server runs, such as Ollama, llama-server or vLLM.

        The rules are enforced here, on the text that it writes. See `docs/servers/proxy.md`.

        Args:
            url: The server's address, with or without /v1.
            model: Its name there. By default the first that the server lists.
            api_key: The server's, if it needs one.
            vocabulary: The model's, which only rules on tokens need.
            timeout: The seconds for which the server may send no text.
            method: How a match is mended: "rewind", "redraw" or "retry". By default it is tried.
            headers: Further ones for each request, such as Azure's `api-key`.

        Raises:
            ModelError: The server cannot be reached, or does not have the model.

        >>> with Model.connect(url) as remote:
        ...     reply = remote.chat("Name France's capital.", bad_words=["Paris"], max_tokens=9)
        >>> "Paris" in reply.text
        False
        """
        with needs_extra("proxy", "Model.connect"):
            from logitsmith.backends.remote.backend import RemoteBackend
        table = None if vocabulary is None else table_of(vocabulary)
        backend = RemoteBackend(
            url,
            model,
            key=api_key,
            vocabulary=table,
            timeout=timeout,
            method=method,
            headers=headers,
        )
        return Model(backend)

    @property
    def vocabulary(self) -> Vocabulary:
        """The model's tokens. After `connect`, they are known only if they were given.

        >>> len(model.vocabulary)
        49152
        """
        return Vocabulary(self._backend.vocabulary)

    @overload
    def chat(
        self, messages: Messages, *, n: None = None, **options: Unpack[ChatOptions]
    ) -> Reply: ...
    @overload
    def chat(
        self, messages: Messages, *, n: int, **options: Unpack[ChatOptions]
    ) -> list[Reply]: ...
    def chat(self, messages: Messages, **options: Any) -> Reply | list[Reply]:
        """Answers a conversation.

        Args:
            messages: The user's text, or a list of messages with `role` and `content`.
            **options: Fields such as `rules`, `max_tokens`, `temperature` and `tools`.
                With `n`, the result is a list of that many replies. `response_format` may be a
                pydantic class, whose `model_validate_json` then reads the reply's text.

        Raises:
            RequestError: A message, option or rule cannot be used.
            GenerationError: The reply failed after it began.

        >>> question = "What is the capital of France?"
        >>> model.chat(question, temperature=0, max_tokens=7).text
        'The capital of France is Paris.'
        >>> "Paris" in model.chat(question, rules=Rules().ban(words=["Paris"]), max_tokens=9).text
        False
        """
        return self._replies(_chat(messages), options)

    @overload
    def complete(
        self, prompt: RawPrompt, *, n: None = None, **options: Unpack[CompletionOptions]
    ) -> Reply: ...
    @overload
    def complete(
        self, prompt: RawPrompt, *, n: int, **options: Unpack[CompletionOptions]
    ) -> list[Reply]: ...
    def complete(self, prompt: RawPrompt, **options: Any) -> Reply | list[Reply]:
        """Continues a text, without the chat template.

        Args:
            prompt: A text, in which the names of control tokens count as such, or token ids.
            **options: As for `chat`, with `echo` and without those on tools and reasoning. Here
                `max_tokens` is 16 by default.

        >>> model.complete("The capital of France is", temperature=0, max_tokens=1).text
        ' Paris'
        """
        return self._replies(Completion(prompt), options)

    def stream_chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Stream:
        """Answers a conversation piece by piece. Text comes once no rule can take it back.

        Args:
            messages: As for `chat`.
            **options: As for `chat`, without `n`.

        >>> list(model.stream_chat("What is the capital of France?", temperature=0, max_tokens=3))
        ['The', ' capital', ' of']
        """
        return Stream(self, self._job(_chat(messages), options, stream=True))

    def stream_complete(self, prompt: RawPrompt, **options: Unpack[CompletionOptions]) -> Stream:
        """Continues a text piece by piece.

        Args:
            prompt: As for `complete`.
            **options: As for `complete`, without `n`.

        >>> next(model.stream_complete("The capital of France is", temperature=0))
        ' Paris'
        """
        return Stream(self, self._job(Completion(prompt), options, stream=True))

    def choose(
        self,
        messages: Messages,
        options: Iterable[str],
        *,
        raw: bool = False,
        repeatable: bool = False,
    ) -> Decision:
        """Gives the probability of each option as the whole answer.

        Args:
            messages: As for `chat`, or with `raw`, a prompt as for `complete`.
            options: The possible answers, of any length.
            raw: Score the options as the prompt's next words, without the chat template.
            repeatable: Use no earlier cache and share no batch, so that the numbers repeat exactly.

        >>> model.choose("The capital of France is", ["Lyon", "Paris"], raw=True).choice
        'Paris'
        """
        prompt = Completion(messages) if raw else _chat(messages)
        request = Request([prompt], parse_options({"repeatable": repeatable}), RuleSet())
        job = self._backend.choose(request, options)
        for _ in _run(self._backend, job):
            pass  # the job has its decision once it has ended
        return cast(Decision, job.decision)

    def close(self) -> None:
        """Frees the model, and fails the replies that are under way. `with` calls it too.

        >>> Model.load("HuggingFaceTB/SmolLM2-135M-Instruct", context=64).close()
        """
        self._close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {self._backend.name}>"

    def _job(self, prompt: Chat | Completion, fields: Mapping[str, Any], *, stream: bool) -> Job:
        if isinstance(prompt, Chat) and fields.get("echo"):
            raise RequestError("echo is for complete, not chat. Leave it out.", param="echo")
        if "stream" in fields:
            raise RequestError("To stream, call stream_chat or stream_complete.", param="stream")
        chat_fields = {name: fields[name] for name in CHAT_FIELDS if fields.get(name) is not None}
        if isinstance(prompt, Chat):
            # As in a request to the server, an empty list or dictionary counts as absent.
            given = {
                name: value for name, value in chat_fields.items() if value not in ([], (), {})
            }
            prompt = prompt._replace(fields=given)
            fields = {name: value for name, value in fields.items() if name not in CHAT_FIELDS}
        elif chat_fields:
            stray = next(iter(chat_fields))
            raise RequestError(f"{stray} is for chat, not complete. Leave it out.", param=stray)
        if isinstance(fields.get("response_format"), type):
            fields = {**fields, "response_format": response_format_of(fields["response_format"])}
        options = parse_options(fields if isinstance(prompt, Chat) else for_completion(fields))
        if stream and options.n > 1:
            raise RequestError("A stream is one reply. Leave out n, or open several.", param="n")
        rules, notices = rules_from_fields(fields, known_vocabulary(self._backend))
        samplers = [name for name in SAMPLER_FIELDS if fields.get(name) is not None]
        passed = {name: getattr(options, name) for name in samplers}
        request = Request([prompt], options, rules, notices, stream=stream, passed=passed)
        return self._backend.generate(request)

    def _replies(self, prompt: Chat | Completion, fields: dict[str, Any]) -> Reply | list[Reply]:
        deltas = _run(self._backend, self._job(prompt, fields, stream=False))
        in_order = sorted(deltas, key=lambda delta: delta.choice)
        replies = [delta.reply for delta in in_order if delta.reply]
        return replies[0] if fields.get("n") is None else replies


def _chat(messages: Messages) -> Chat:
    if isinstance(messages, str):
        return Chat([Message("user", messages)])
    return Chat(parse_messages(messages))


def _run(backend: Backend, job: Job) -> Iterator[Delta]:
    """Returns a job's deltas. It starts at the first `next`, and can be ended before that."""
    events: SimpleQueue[Event] = SimpleQueue()
    job.emit = events.put

    def deltas() -> Iterator[Delta]:
        backend.start(job)
        try:
            while (event := events.get()) is not None:
                if isinstance(event, LogitsmithError):
                    raise event
                yield event
        finally:
            job.cancel()

    return deltas()
