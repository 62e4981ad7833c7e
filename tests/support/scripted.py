"""An engine whose logits a test writes, and a small vocabulary to write them in."""

import re
import threading
from contextlib import contextmanager
from itertools import accumulate

import numpy as np

from logitsmith import Model
from logitsmith.backends.local.backend import LocalBackend
from logitsmith.backends.local.drafts import StepCosts
from logitsmith.engines.engine import BATCH_ROWS, BATCH_TOKENS, DEFAULT_CACHE_RAM, SavedCache
from logitsmith.vocab.table import TokenTable

END, START = 256, 257
TEMPLATE = (
    "{% for m in messages %}<start>{{ m.role }}:{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<start>assistant:{% endif %}"
)


class LongestFirst:
    def __init__(self, pieces, control=(END, START)):
        self.ids = {piece: token for token, piece in reversed(list(enumerate(pieces)))}
        longest_first = sorted(filter(None, self.ids), key=len, reverse=True)
        ordinary = [piece for piece in longest_first if self.ids[piece] not in control]
        self.patterns = [
            re.compile(b"|".join(map(re.escape, p))) for p in (ordinary, longest_first)
        ]
        self.names = re.compile(b"(%s)" % b"|".join(re.escape(pieces[i]) for i in control))

    def encode(self, text, special):
        parts = self.names.split(text.encode()) if special else [text.encode()]
        return [self.ids[piece] for part in parts for piece in self.patterns[special].findall(part)]

    def start_ids(self):
        return []


def as_bytes(piece):
    return piece if isinstance(piece, bytes) else piece.encode()


def toy_vocabulary(*words, template=TEMPLATE, controls=()):
    """Ids 0 to 255 are the bytes, then come <end>, <start>, further controls and the words."""
    names = dict.fromkeys(["<end>", "<start>", *controls])
    pieces = [bytes([byte]) for byte in range(256)] + [*map(as_bytes, names)]
    control, ends = frozenset(range(END, len(pieces))), frozenset({END})
    pieces += [word for word in dict.fromkeys(map(as_bytes, words)) if word not in pieces]
    return TokenTable(tuple(pieces), LongestFirst(pieces, control), control, ends, template)


class ScriptedEngine:
    """`script(tokens)` gives the logits after those tokens. It checks its caller's bookkeeping."""

    def __init__(
        self,
        script,
        width,
        *,
        slots=4,
        context=2048,
        trained=1 << 20,
        can_crop=True,
        is_async=False,
    ):
        self.script, self.width, self.slots, self.context = script, width, slots, context
        self.trained_context, self.needs_checkpoints = trained, not can_crop
        self.crops_recent = False
        self.is_async = is_async
        self.device = "a script"
        self.caches = [[] for _ in range(slots)]
        self.batches = []
        self._buffer = np.zeros((max(BATCH_ROWS, slots), width), np.float32)
        self._used = 0

    def decode(self, feeds, meanwhile=None):
        assert sum(len(feed.tokens) for feed in feeds) <= BATCH_TOKENS
        self.batches.append([(feed.slot, len(feed.tokens)) for feed in feeds])
        self._buffer[: self._used] = np.nan  # as in llama.cpp, the last call's rows are gone
        if meanwhile:
            meanwhile()
        outputs, used = [], 0
        for feed in feeds:
            cache = self.caches[feed.slot]
            assert feed.start == len(cache)
            cache += feed.tokens.tolist()
            assert len(cache) <= self.context
            for length in range(len(cache) - feed.rows + 1, len(cache) + 1):
                self._buffer[used] = self.script(cache[:length])
                used += 1
            outputs.append(self._buffer[used - feed.rows : used])
        self._used = used
        return outputs

    def crop(self, slot, length):
        if length and self.needs_checkpoints:
            return False
        del self.caches[slot][length:]
        return True

    def copy(self, source, target):
        self.caches[target] = list(self.caches[source])

    def state_bytes(self, slot, *, partial):
        """A checkpoint takes 1 MiB, and so do 256 tokens."""
        return (1 << 20) * self.needs_checkpoints + 4096 * len(self.caches[slot]) * (not partial)

    def save(self, slot, *, partial):
        cache = self.caches[slot]
        return SavedCache(len(cache), partial, self.state_bytes(slot, partial=partial), list(cache))

    def restore(self, slot, state):
        assert not state.partial or self.caches[slot][: state.length] == state.data
        self.caches[slot] = list(state.data)

    def close(self):
        pass

    @property
    def tokens_read(self):
        return sum(count for batch in self.batches for _, count in batch)


class NotingBackend(LocalBackend):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.prompt_ids = []

    def generate(self, request):
        job = super().generate(request)
        self.prompt_ids[:] = job.tasks[0].tokens.tolist()
        return job

    def choose(self, request, candidates):
        job = super().choose(request, candidates)
        self.prompt_ids[:] = job.tasks[0].tokens.tolist()
        return job


class FixedCosts(StepCosts):
    """Takes a step's cost from a function of its size, and not from the clock."""

    def __init__(self, cost):
        super().__init__()
        self._cost = cost

    def may_draft(self):
        return True

    def relative(self, replies, size):
        return self._cost(size) / self._cost(replies)


def flat(size):
    """As on a GPU, where every draft pays."""
    return 1


def with_costs(backend, cost):
    """Has a backend draft as if a step took `cost(size)`."""
    backend._scheduler.costs = FixedCosts(cost)
    return backend


def scripted_model(
    vocabulary, script, *, width=None, cache_ram=DEFAULT_CACHE_RAM, cost=None, **settings
):
    """The model has its `engine`, and the last request's `prompt_ids` and `prompt()` as text.

    It drafts only if it is given the `cost` of a step.
    """
    engine = ScriptedEngine(script, width or len(vocabulary), **settings)
    backend = NotingBackend("scripted", vocabulary, engine, cache_ram, bool(cost))
    if cost:
        with_costs(backend, cost)
    model, ids = Model(backend), backend.prompt_ids
    model.engine, model.prompt_ids, model.prompt = engine, ids, lambda: vocabulary.decode(ids)
    return model


@contextmanager
def wanting(*replies, gap=10, **settings):
    """A model that wants to say the first reply, or else the next, and so on; "|" splits tokens.

    Off all of them, it ends. Give it the prompt ">".
    """
    paths = [[as_bytes(p) for p in (r.split("|") if isinstance(r, str) else r)] for r in replies]
    vocabulary = toy_vocabulary(*(piece for path in paths for piece in path))
    routes = [[vocabulary.ids_of(piece)[0] for piece in path] + [END] for path in paths]

    def script(tokens):
        written = tokens[1:]
        logits = np.full(len(vocabulary), -1000, np.float32)
        logits[END] = -500
        for rank, route in reversed(list(enumerate(routes))):
            if route[: len(written)] == written and len(written) < len(route):
                logits[route[len(written)]] = -gap * rank
        return logits

    with scripted_model(vocabulary, script, **settings) as model:
        yield model


def say(*replies, **options):
    """The greedy reply of `wanting(*replies)`, after checking that its stream says the same."""
    options = {"temperature": 0, "max_tokens": 600, **options}
    with wanting(*replies) as model:
        reply = model.complete(">", **options)
        assert "".join(model.stream_complete(">", **options)) == reply.text
        return reply


def checksum(tokens):
    """A script whose next letter depends on every token before it, so a wrong cache shows."""
    logits = np.full(START + 1, -np.inf, np.float32)
    logits[97 + hash(tuple(tokens)) % 26] = 0
    return logits


def checksum_reply(prompt, length=16):
    tokens = list(prompt.encode())
    for _ in range(length):
        tokens.append(int(checksum(tokens).argmax()))
    return bytes(tokens[len(prompt) :]).decode()


class Gated:
    """Wraps a script, and holds the engine inside a step until the test opens the gate."""

    def __init__(self, script, after=0):
        self._script, self._free_calls = script, after
        self._reached, self._opened = threading.Event(), threading.Event()
        self.is_waiting, self.open = self._reached.is_set, self._opened.set

    def __call__(self, tokens):
        self._free_calls -= 1
        if self._free_calls < 0:
            self._reached.set()
            assert self._opened.wait(60)
        return self._script(tokens)


@contextmanager
def answering(template, *replies, controls=(), words=(), **settings):
    """As `wanting`, for chats. "¦" splits tokens; where one is refused, it goes on in bytes."""
    paths = [
        [as_bytes(p) for p in (filter(None, r.split("¦")) if isinstance(r, str) else r)]
        for r in replies
    ]
    pieces = (piece for path in paths for piece in path)
    vocabulary = toy_vocabulary(*pieces, *words, template=template, controls=controls)
    texts = [b"".join(path) for path in paths]
    starts = [
        dict(zip(accumulate(map(len, path), initial=0), path, strict=False)) for path in paths
    ]

    def script(tokens):
        written = vocabulary.join(tokens[len(model.prompt_ids) :])
        logits = np.full(len(vocabulary), -1000, np.float32)
        logits[END] = -500
        for rank, text in reversed(list(enumerate(texts))):
            if text.startswith(written) and (rest := text[len(written) :]):
                logits[rest[0]] = -10 * rank - 100
                if piece := starts[rank].get(len(written)):
                    logits[vocabulary.ids_of(piece)[-1]] = -10 * rank
            elif text == written:
                logits[END] = -10 * rank
        return logits

    model = scripted_model(vocabulary, script, **{"context": 16384} | settings)
    with model:
        yield model
