"""Runs one case on any backend: the local one, or the proxy with one of its three methods.

A case's model is the same everywhere. It is a list of scripts, of which it says the first unless
it is kept from that. `|` parts the tokens, a thought stands in <think>...</think>, and a call is
<call>|name |arguments|</call>.
"""

import json
import re
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np
import pytest

from logitsmith import RequestError, Rules
from logitsmith.rules.rules import rules_of

from support import codes
from support.scripted import END, scripted_model, toy_vocabulary
from support.sources import chat_template
from support.upstream import connected, saying

# For each of the proxy's methods, an upstream that leaves it no better one.
UPSTREAMS = {
    "rewind": {"kind": "llamacpp", "continues": "bare", "continues_thought": True},
    "redraw": {"continues": "flag", "continues_thought": True, "logprobs": None},
    "retry": {"continues": None, "is_picky": True},
}
PROXY = tuple(UPSTREAMS)
CONTINUING = ("rewind", "redraw")
BACKENDS = ("local", *PROXY)

_TEMPLATE = "Qwen-Qwen3-0.6B"
_REPLY_BEGINS = "<|im_start|>assistant\n"
_AROUND_THOUGHT = re.compile(r"\n*(</?think>)\n*")


@dataclass(frozen=True)
class Result:
    """All that a case says about a reply. `calls` has the decoded arguments of each."""

    text: str
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finish_reason: str = "stop"
    stop_string: str | None = None
    rewinds: int = 0
    warnings: list = field(default_factory=list)

    def __post_init__(self):
        self.warnings.sort()  # no order is promised


@dataclass(frozen=True)
class Refusal:
    """A request that raises `RequestError` with this code."""

    code: str | None


@dataclass(frozen=True)
class Case:
    """A model, a request, and the one right result.

    Attributes:
        wants: The model's scripts: its first choice, its second, and so on.
        result: What every backend must return, but for those in `differs`.
        options: The other arguments of `Model.chat`, which may include `messages`.
        gap: By how much each script's logits are below those of the one before.
        differs: By backend or tuple of backends, the other result that the manual promises there.
        upstream: Changes to the upstream's habits, for the proxy.
    """

    name: str
    wants: list
    rules: Rules
    result: Result | Refusal
    options: dict = field(default_factory=dict)
    gap: float = 3.0
    differs: dict = field(default_factory=dict)
    upstream: dict = field(default_factory=dict)


def on_every_backend(cases):
    """Parametrizes a test by `case` and `backend`."""
    parameters = [
        pytest.param(case, backend, id=f"{case.name}-{backend}")
        for case in cases
        for backend in BACKENDS
    ]
    return pytest.mark.parametrize(("case", "backend"), parameters)


def _for_backend(table, backend):
    for names, value in table.items():
        if backend == names or (isinstance(names, tuple) and backend in names):
            return value
    return None


class Models(AbstractContextManager):
    """Gives each case its model. Connections are kept, since the proxy tries each upstream."""

    def __init__(self):
        self._open = ExitStack()
        self._connected = {}

    def __exit__(self, *_):
        self._open.close()

    def check(self, case, backend):
        """Asserts that the reply is the right one, and that its stream says the same."""
        expected = _for_backend(case.differs, backend) or case.result
        options = {"rules": case.rules, "temperature": 0, "seed": 1, **case.options}
        messages = options.pop("messages", "?")
        with self.wanting(case.wants, backend, case.gap, **case.upstream) as model:
            try:
                reply = model.chat(messages, **options)
            except RequestError as error:
                refusal = Refusal(error.code)
                assert refusal == expected, error  # noqa: PT017 (a refusal is one of the results)
                return
            assert _result_of(reply) == expected, (_result_of(reply), expected)
            stream = model.stream_chat(messages, **options)
            streamed = {"reasoning": "", "answer": ""}
            for part, text in stream.parts():
                streamed[part] += text
        assert streamed == {"reasoning": reply.reasoning, "answer": reply.text}, streamed
        assert _result_of(stream.reply) == expected, (_result_of(stream.reply), expected)

    @contextmanager
    def wanting(self, scripts, backend, gap=3.0, **habits):
        """Yields a `Model` on a backend, whose model has these scripts."""
        if backend == "local":
            with _local_model(scripts, gap) as model:
                yield model
            return
        thinks = any("<think>" in script for script in scripts)
        habits = UPSTREAMS[backend] | {"thinks": thinks} | habits
        key = json.dumps(habits, sort_keys=True)
        if key not in self._connected:
            self._connected[key] = self._open.enter_context(connected(**habits))
        model = self._connected[key]
        model.fake.model = _model_of(scripts, gap)
        # Without alternatives, the proxy can only raise the temperature and hope. Here it is lucky.
        model.fake.when_warm = _without_doubt(_model_of([*scripts[1:], scripts[0]], gap))
        model.fake.bodies.clear()
        yield model


def check_at_start(model, rules):
    """Does what `serve` and `batch` do with their own rules before they take a request."""
    model._backend.check(rules_of(rules))


def _result_of(reply):
    return Result(
        text=reply.text,
        reasoning=reply.reasoning,
        calls=[json.loads(call.arguments) for call in reply.tool_calls],
        finish_reason=reply.finish_reason,
        stop_string=reply.stop_string,
        rewinds=reply.rewinds,
        warnings=codes(reply),
    )


def _model_of(scripts, gap):
    """The model overlooks what templates add: newlines around markers, and an empty thought."""
    model = saying(*scripts, gap=gap)

    def tolerant_model(written):
        written = _AROUND_THOUGHT.sub(r"\1", written)
        return model(written.removeprefix("<think></think>"))

    return tolerant_model


def _without_doubt(model):
    def certain_model(written):
        logits = model(written)
        return {max(logits, key=logits.get): 0.0}

    return certain_model


def _local_model(scripts, gap):
    """Runs the fake upstream's kind of model on a scripted engine, with Qwen 3's template."""
    scripts = [_in_qwens_format(script) for script in scripts]
    next_tokens = _model_of(scripts, gap)
    words = [word for script in scripts for word in script.split("|")]
    # A rule's text may stop inside a token, and the model then writes the rest of it.
    endings = [word[start:] for word in words for start in range(len(word))]
    vocabulary = toy_vocabulary(*words, *endings, template=chat_template(_TEMPLATE))

    def logits_after(tokens):
        text = vocabulary.join(tokens).decode(errors="replace")
        written = text.rpartition(_REPLY_BEGINS)[2]
        logits = np.full(len(vocabulary), -1000, np.float32)
        logits[END] = -500
        for token, logit in next_tokens(written).items():
            if not token:
                logits[END] = logit
                continue
            # Where a grammar refuses a whole token, the model goes on in bytes.
            first_byte = token.encode()[0]
            logits[first_byte] = max(logits[first_byte], logit - 100)
            logits[vocabulary.ids_of(token.encode())[0]] = logit
        return logits

    return scripted_model(vocabulary, logits_after, slots=1, context=1024)


def _in_qwens_format(script):
    script = script.replace("</call>|<call>", "</call>|\n|<call>")
    head = r'<tool_call>|\n|{"|name|":| "|\1|",| "|arguments|":| '
    script = re.sub(r"<call>\|(\w+) ", head, script)
    return script.replace("</call>", "}|\n|</tool_call>")
