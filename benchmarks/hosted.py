"""The proxy in front of an upstream that cannot continue a text, as hosted APIs cannot."""

import asyncio
import json
import multiprocessing
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any

import aiohttp
import jsonschema
from aiohttp import web

from benchmarks.peers import Setup, encoded
from benchmarks.rounds import row
from logitsmith import Model, Reply, Rules
from logitsmith.text.sentences import split_sentences

from support import schema, user
from support.hosted import KEY, MODEL, OpenAi, hosting
from support.hosted.service import tokens_in
from support.oracle import has_phrase
from support.servers import CHAT, foreign_server, serving
from support.sources import official_gguf
from support.upstream import Fake, on_loopback

CLEAN = [
    "Your parcel left our store on Monday. It should reach you by Friday.",
    "Yes. The form is on the second page of the letter.",
    "Dr. Lee can see you at 3.30 on Tuesday. Please bring your card.",
    "# Making bread\n\nYou need flour, water, salt and yeast.",
    "1. Open the lid.\n2. Take the filter out.\n3. Rinse it in warm water.",
    '"Is anyone there?" she asked. Nobody answered.',
    "The moon has no air, so its sky is black even by day. Its dust is sharp as glass.",
    "**Short answer:** it depends on the soil. Clay holds water for longer.",
    "Use `sorted(names)` to get a new list. The old one is not changed.",
    "I am sorry to hear that! Let me look at your account.",
]
# Each prompt asks for the word beside it, but not in its first sentence.
TEMPTING = [
    ("Describe Italy: its shape, its best known dish, and its art.", "pizza"),
    ("Describe a cat: its looks, the sound it makes, and its habits.", "purr"),
    ("Describe Egypt: its climate, its river, and its monuments.", "pyramids"),
    ("Describe bees: where they live, what they make, and why they matter.", "honey"),
    ("Describe winter: its temperature, its weather, and its sports.", "snow"),
    ("Explain how to make tea: boiling, brewing, and serving.", "minutes"),
    ("Describe Paris: where it is, its landmark, and its food.", "Eiffel"),
    ("Describe cows: their size, their food, and their use.", "grass"),
    ("Apologise for a late parcel: say sorry, give a reason, and thank the customer.", "patience"),
    ("Describe Mars: its place, its colour, and its moons.", "iron"),
    ("Tell a story: a girl finds a key, opens a door, and sees what is behind it.", "door"),
    ("Describe a library: the building, the mood, and the visitors.", "quiet"),
    ("Give advice on sleep: the time, the room, and the evening.", "dark"),
    ("Describe Japan: where it is, its food, and its mountain.", "sushi"),
    ("Describe a rainbow: when it comes, its cause, and its colours.", "violet"),
    ("Describe the desert: its climate, its plants, and its animals.", "camels"),
    ("Explain how to plant a tree: digging, planting, and care.", "water"),
    ("Describe a violin: its family, its parts, and its sound.", "strings"),
    ("Describe Australia: its size, its animals, and its reef.", "kangaroos"),
    ("Recommend running: say why, what to wear, and how to begin.", "shoes"),
    ("Describe coffee: its origin, its effect, and its taste.", "caffeine"),
    ("Describe a penguin: its home, its colours, and its food.", "fish"),
    ("Invite a friend to dinner: greet them, name the time, and ask for an answer.", "know"),
    ("Describe the beach: the sand, the sea, and the sky.", "waves"),
    ("Describe Python: what it is, its style, and its uses.", "data"),
]
CAPITALS = {
    "France": "Paris",
    "Italy": "Rome",
    "Japan": "Tokyo",
    "Spain": "Madrid",
    "Egypt": "Cairo",
    "Germany": "Berlin",
    "Portugal": "Lisbon",
    "Norway": "Oslo",
    "Greece": "Athens",
    "Peru": "Lima",
}
PLACE = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "country": {"type": "string"}},
    "required": ["city", "country"],
    "additionalProperties": False,
}
NO_THOUGHT: dict[str, Any] = {"chat_template_kwargs": {"enable_thinking": False}}
AT_ONCE = 16  # replies
STEADY_RATE = 100  # tokens a second
HEAVY_TOKENS = 500  # in each of the neighbour's 16 choices


def first_text(setup: Setup) -> None:
    """Counts the tokens that the upstream has written when the client gets its first text."""
    actions = {
        "ban": Rules().ban(words=setup.phrases),
        "replace": Rules().replace("[word]", words=setup.phrases),
        "halt": Rules().halt(words=setup.phrases),
    }
    texts = [text for text in CLEAN if not actions["ban"].violations(text)]
    for action, rules in actions.items():
        service = OpenAi(*texts)
        service.pace = 0.05
        with hosting(service), _connected(service.url, MODEL, KEY) as model:
            counts = [_written_at_first_text(model, rules, service) for _ in texts]
        work = f"{len(texts)} clean replies under {action}: {len(service.bodies)} requests"
        if action == "ban":
            firsts = [split_sentences(text)[0].rstrip() for text in texts]
            counts = [n - len(tokens_in(first)) for n, first in zip(counts, firsts, strict=True)]
        after = "after the first sentence's end" if action == "ban" else "from the start"
        row(work, f"{statistics.median(counts):g} tokens {after}, at most {max(counts)}", "", "")


def _written_at_first_text(model: Model, rules: Rules, service: Any) -> int:
    stream = model.stream_chat("Hi", rules=rules)
    next(stream)
    written: int = service.written
    for _ in stream:
        pass
    return written


def joins(setup: Setup, numbers: Sequence[int] = range(75)) -> None:
    """Prints each reply that met its ban, with ‖ where the model was asked to go on.

    About two in three do. The joins are for someone to read.
    """
    leaks = 0
    endings = []
    with (
        _llama_server(setup) as upstream,
        _recording(upstream.url) as (url, bodies),
        _connected(url, "test") as model,
        ThreadPoolExecutor(AT_ONCE) as threads,
    ):

        def ask(number: int) -> tuple[str, Reply]:
            task, word = TEMPTING[number % len(TEMPTING)]
            prompt = f"{task} Write three sentences of under ten words each."
            options = {"temperature": 0.7, "seed": number, "max_tokens": 150, **NO_THOUGHT}
            return word, model.chat(prompt, bad_words=[word], **options)

        for number, (word, reply) in zip(numbers, threads.map(ask, numbers), strict=True):
            leaks += has_phrase(reply.text, word)
            asked = [body["messages"] for body in bodies if body.get("seed") == number]
            if len(asked) > 1:
                endings.append(reply.finish_reason)
                places = {len(messages[1]["content"]) for messages in asked if len(messages) > 1}
                about = f"{word}, {len(asked)} requests, {reply.finish_reason}"
                print(f"{number} ({about}): {_marked(reply, places)!r}", flush=True)
    result = f"{leaks} leak, {endings.count('stop')} finish"
    row(f"{len(endings)} tempted replies by retry", result, "", "")


def _marked(reply: Reply, places: set[int]) -> str:
    edges = [0, *sorted(places), len(reply.text)]
    return "‖".join(reply.text[start:end] for start, end in pairwise(edges))


def json_strings(setup: Setup) -> None:
    finished = 0
    valid = 0
    with _llama_server(setup) as upstream, Model.connect(upstream.url, "test") as model:
        for seed, (country, city) in enumerate(CAPITALS.items()):
            reply = model.chat(
                f"Name the best known city of {country}. Answer in JSON.",
                bad_words=[city],
                response_format=schema(PLACE),
                temperature=0,
                seed=seed,
                max_tokens=60,
                **NO_THOUGHT,
            )
            print(f"{city} ({reply.rewinds} rewinds): {reply.text!r}", flush=True)
            if reply.finish_reason == "stop":
                finished += 1
                fits = jsonschema.Draft202012Validator(PLACE).is_valid(json.loads(reply.text))
                valid += fits and not has_phrase(reply.text, city)
    row("10 JSON answers with a banned city", f"{finished} finish, {valid} are valid", "", "")


def _connected(url: str, model: str, key: str | None = None) -> Model:
    return Model.connect(url, model, api_key=key, method="retry")


def _llama_server(setup: Setup) -> Any:
    options = ["--model", setup.big_model or official_gguf(), "--threads", setup.threads]
    return foreign_server(setup.llama_server, *options, "--parallel", AT_ONCE, "--ctx-size", 8192)


@contextmanager
def _recording(url: str) -> Iterator[tuple[str, list[Any]]]:
    """Yields another address for a server, and the bodies that are posted to it."""
    bodies = []

    async def forward(request: web.BaseRequest) -> web.StreamResponse:
        body = await request.json() if request.method == "POST" else None
        if body:
            bodies.append(body)
        async with aiohttp.request(request.method, url + request.path, json=body) as answer:
            headers = {"Content-Type": answer.content_type}
            response = web.StreamResponse(status=answer.status, headers=headers)
            await response.prepare(request)
            with suppress(ConnectionError):
                async for data in answer.content.iter_any():
                    await response.write(data)
        return response

    with on_loopback(forward) as port:
        yield f"http://127.0.0.1:{port}", bodies


def beside_loose_patterns(setup: Setup) -> None:
    """The longest pause in one steady stream, while the proxy judges a costly request."""
    ports = multiprocessing.SimpleQueue()
    fake = multiprocessing.Process(target=_two_speeds, args=[ports])
    fake.start()
    try:
        url = f"http://127.0.0.1:{ports.get()}"
        for method in ("retry", "rewind"):
            with serving("--upstream", url, "--upstream-method", method) as proxy:
                rounds = [asyncio.run(_pauses(proxy.url, n)) for n in range(setup.rounds)]
            beside, alone = (f"{max(pauses):.3f} s" for pauses in zip(*rounds, strict=True))
            row(f"The longest pause beside 20 patterns and n: 16, by {method}", beside, alone, "")
    finally:
        fake.terminate()


async def _pauses(url: str, number: int) -> tuple[float, float]:
    """Returns the longest pause while the other request runs, and the longest before that."""
    words = "the a of to and in it was on with".split()  # noqa: SIM905
    patterns = [rf"(?i)\b{word}\b[^!]{{0,400}}\bzebra{number}" for word in words]
    patterns += [rf"(?s)\b{word} .*quagga{number}" for word in words]
    heavy = {"messages": user("heavy"), "n": 16, "rules": [{"action": "ban", "regex": patterns}]}
    halt = {"action": "halt", "words": ["zebra"]}
    steady = {"messages": user("steady"), "stream": True, "rules": [halt]}
    times: list[float] = []

    async def read(response: aiohttp.ClientResponse) -> None:
        async for _ in response.content.iter_any():
            times.append(time.perf_counter())

    async with aiohttp.ClientSession() as session, session.post(url + CHAT, json=steady) as stream:
        reading = asyncio.create_task(read(stream))
        await asyncio.sleep(2)
        before = len(times)
        async with session.post(url + CHAT, json=heavy) as response:
            answer = await response.read()
        if not response.ok:
            raise RuntimeError(answer)
        await asyncio.sleep(0.2)
        reading.cancel()
    pauses = [later - earlier for earlier, later in pairwise([*times, time.perf_counter()])]
    return max(pauses[before - 1 :]), max(pauses[: before - 1])


def _two_speeds(ports: Any) -> None:
    """Sends a steady stream that never ends, and any other reply all at once."""
    fake = Fake(kind="vllm")
    prose = tokens_in("The cat of the house went to a box in the hall, and it was on a mat. ")

    def chunk(**choice: object) -> bytes:
        return b"data: %s\n\n" % encoded(choices=[choice])

    texts = (prose[number % len(prose)] for number in range(HEAVY_TOKENS))
    whole = b"".join(chunk(delta={"content": text}) for text in texts) + chunk(finish_reason="stop")

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        with suppress(ConnectionError):
            while "steady" in await request.text():
                await asyncio.sleep(1 / STEADY_RATE)
                await response.write(chunk(delta={"content": " table"}))
            await response.write_eof(whole)
        return response

    fake.fault = answer
    with on_loopback(fake.answer) as port:
        ports.put(port)
        time.sleep(86400)
