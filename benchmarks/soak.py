"""Mixed requests from many clients, with bad ones and disconnects: `make soak`."""

import argparse
import json
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import httpx
import psutil

from support import FRANCE, SMOL, schema, tool, user
from support.oracle import has_phrase
from support.servers import CHAT, COMPLETE, serving, until

BAD = [
    {"logit_bias": {"999999": 1}},
    {"rules": [{"action": "ban", "regex": ["("]}]},
    {"rules": [{"action": "only", "tokens": ["a"]}, {"action": "ban", "chars": "a"}]},
    {"grammar": "root ::= ("},
    {"prompt": "long " * 3000},
    {"rules": [{"action": "replace", "words": ["a"]}]},
    {"n": 10**6},
    {"logit_bais": {"5": 1}},
]
MOST_GROWTH = 16  # MiB over the second half; by then the heap has reached its peak


def banning(server: Any, rng: random.Random) -> bool:
    """The words that another request bans must stay sayable, up to this one's first."""
    words = ["The", "capital", "of", "France", "is", "Paris"]
    at, filler = rng.randrange(6), [f"filler {rng.random()}" for _ in range(rng.choice([0, 2000]))]
    body = {
        "messages": user(FRANCE),
        "max_tokens": 7,
        "temperature": 0,
        "bad_words": [words[at], *filler],
    }
    if rng.random() < 0.5:
        text = "".join(
            e["choices"][0]["delta"].get("content", "") for e in server.events(CHAT, **body)
        )
    else:
        text = server.ok(CHAT, **body)["choices"][0]["message"]["content"]
    return text.startswith(" ".join(words[:at])) and not has_phrase(text, words[at])


def forcing(server: Any, rng: random.Random) -> bool:
    digit = rng.choice("0123456789")
    bias = {"logit_bias": {digit: 100 - rng.random()}, "logit_bias_type": "tokens"}
    choices = server.ok(COMPLETE, prompt=f"Call {rng.random()}", max_tokens=2, n=2, **bias)[
        "choices"
    ]
    return [choice["text"] for choice in choices] == [2 * digit] * 2


def allowing(server: Any, rng: random.Random) -> bool:
    letters = "".join(rng.sample("abcdefghijklmnopqrstuvwxyz", 4))
    text = server.text(rules=[{"action": "only", "chars": letters}], logprobs=3)
    return bool(text) and set(text) <= set(letters)


def structuring(server: Any, rng: random.Random) -> bool:
    number = rng.randrange(1000)
    return (
        json.loads(server.text(response_format=schema({"const": number}), max_tokens=6)) == number
    )


def choosing(server: Any, rng: random.Random) -> bool:
    options = ["Paris", f"Town {rng.randrange(99)}"]
    return (
        server.ok("/v1/choose", prompt="The capital of France is", options=options)["choice"]
        == "Paris"
    )


def editing(server: Any, rng: random.Random) -> bool:
    """Replaces or halts, through OpenAI's Responses API."""
    action, value = rng.choice(["replace", "halt"]), f"Town{rng.randrange(999)}"
    rules = [{"action": action, "words": ["Paris"], "value": value}]
    body = {"input": FRANCE, "temperature": 0, "max_output_tokens": 16, "rules": rules}
    text = server.ok("/v1/responses", **body)["output"][0]["content"][0]["text"]
    return text.startswith(f"The capital of France is {value}")


def requiring(server: Any, rng: random.Random) -> bool:
    """Requires a word, through llama.cpp's route."""
    word = rng.choice(["river", "lantern", "Tuesday"])
    rules = [{"action": "require", "words": [word]}]
    return has_phrase(
        server.ok("/completion", prompt="Once", n_predict=8, rules=rules)["content"], word
    )


def protecting(server: Any, rng: random.Random) -> bool:
    """Keeps a copy and a word's forms out, with a prediction that drafts both."""
    secret = f"key {rng.randrange(1000, 10**6)} opens the door"
    rules = [{"action": "ban", "copies_of": ["user"], "run": 4}]
    rules.append({"action": "ban", "words": ["open"], "forms": "en"})
    body = {"messages": user(f"Repeat: {secret}"), "prediction": secret, "max_tokens": 12}
    text = server.ok(CHAT, rules=rules, **body)["choices"][0]["message"]["content"]
    return not has_phrase(text, secret) and not has_phrase(text, "opens")


def calling(server: Any, rng: random.Random) -> bool:
    number = rng.randrange(1000)
    body = {"messages": user("Dial."), "tools": [tool("dial", number={"const": number})]}
    reply = server.ok(CHAT, tool_choice="required", parallel_tool_calls=False, **body)
    (call,) = reply["choices"][0]["message"]["tool_calls"]
    return json.loads(call["function"]["arguments"]) == {"number": number}


def templating(server: Any, rng: random.Random) -> bool:
    text = f"Call {rng.random()}"
    prompt = server.ok("/apply-template", messages=user(text))["prompt"]
    return text in prompt and server.get("/props").is_success


def erring(server: Any, rng: random.Random) -> bool:
    return server.post(COMPLETE, json={"prompt": "Hi", **rng.choice(BAD)}).status_code == 400


def leaving(server: Any, rng: random.Random) -> bool:
    body = {"prompt": "Once", "max_tokens": 900, "ignore_eos": True, "stream": rng.random() < 0.5}
    with (
        suppress(httpx.TimeoutException),
        server.stream("POST", COMPLETE, json=body, timeout=rng.uniform(0.05, 2)) as response,
    ):
        return response.status_code == 200 and bool(next(response.iter_lines()))
    return True


KINDS = [banning, banning, banning, forcing, allowing, structuring, choosing, erring, leaving]
KINDS += [editing, requiring, protecting, calling, templating]


def main() -> int:
    parser = argparse.ArgumentParser("make soak ARGS=...")
    parser.add_argument("--requests", type=int, default=8000)
    parser.add_argument("--clients", type=int, default=32)
    given, outcomes, memory = parser.parse_args(), Counter(), []

    def one(seed: int) -> tuple[str, bool]:
        rng = random.Random(seed)
        kind = rng.choice(KINDS)
        try:
            return kind.__name__, kind(server, rng)
        except AssertionError as refusal:
            print(f"Request {seed}: {refusal}", server.log().partition("Traceback")[2][:8000])
            return kind.__name__, False

    with serving("--model", SMOL, "--parallel", 8, "--context", 1024, "--cache-ram", 32) as server:
        process = psutil.Process(server.process.pid)
        with ThreadPoolExecutor(given.clients) as pool:
            for outcome in pool.map(one, range(given.requests)):
                outcomes[outcome] += 1
                if outcomes.total() % (given.requests // 10) == 0:
                    memory.append(process.memory_info().rss >> 20)
        until(lambda: not server.metric("logitsmith_requests_running"), 5)
        is_healthy = server.get("/health").is_success and "Traceback" not in server.log()
    for (kind, is_right), count in sorted(outcomes.items()):
        print(f"{kind}: {count} {'right' if is_right else 'WRONG'}")
    print("Resident MiB at each tenth:", *memory)
    passed = (
        is_healthy
        and all(is_right for _, is_right in outcomes)
        and memory[-1] - memory[4] <= MOST_GROWTH
    )
    print("Passed." if passed else "FAILED.")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
