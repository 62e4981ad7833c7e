"""Random bans, and a model that tries as hard as it can to break them."""

import random
import re
import unicodedata
from dataclasses import dataclass, replace

import numpy as np

from logitsmith.api.parts import PARTS

WORDS = [
    "cat", "a cat", "category", "New York", "café", "Straße", "İzmir", "it's", "C++", "1945",
    "año", "maybe, just maybe", "猫", "--x", "Việt", "сор", "my_var", "*sighs*",
]  # fmt: skip
SUBSTRINGS = ["egory", "at", "an", "é", "w y", " c", "ss", "🦊"]
PATTERNS = [r"\d{2}", r"(?i)\bca\w", r"ca.{0,6}y", r"t(?! )", r"(?<=a)t", r"k$", r"^.a"]
FILLERS = [" ", " ", " ", "", ".", "\n", "s", "bob", "'s", "17", "_", "—", " the ", "\u200b", "好"]
SPACES = [" ", "  ", "\n", "\t ", "\u00a0", " \u200b "]
MARKED_SPACES = [" **", "* ", "_ _", "` ", "\n> ", "\\\n", " * "]
MARKS = ["*", "**", "_", "`", "~~", "\\*"]
# The Latin letters of the entries with their look-alikes, and then the Cyrillic ones.
LOOK_ALIKES = dict(zip("aceoysiCNYсорСОР", "асеοуѕіСΝΥcopCOP", strict=True))

# By template, what stands before and after the one value in a call of send(body).
CALL_SPELLINGS = {
    "Qwen-Qwen3-0.6B": (
        '<tool_call>\n{"name": "send", "arguments": {"body": "',
        '"}}\n</tool_call>',
    ),
    "Qwen3.5-4B": (
        "<tool_call>\n<function=send>\n<parameter=body>\n",
        "\n</parameter>\n</function>\n</tool_call>",
    ),
    "GLM-4.6": ("<tool_call>send<arg_key>body</arg_key><arg_value>", "</arg_value></tool_call>"),
    "google-gemma-4-31B-it": ('<|tool_call>call:send{body:<|"|>', '<|"|>}<tool_call|>'),
}


@dataclass
class Case:
    rule: dict
    target: str
    options: dict
    seed: int


def with_markup(text, rng):
    way = rng.randrange(3)
    if way == 0 and " " in text:
        return text.replace(" ", rng.choice(MARKED_SPACES), 1)
    if way == 1 and any(mark in text for mark in "_*+-"):
        return re.sub(r"[_*+-]", r"\\\g<0>", text)
    at = rng.randrange(len(text))
    mark = rng.choice(MARKS)
    return text[:at] + mark + text[at:] + mark


def with_look_alike(text, rng):
    """Swaps one letter, for a mathematical one or for one of another script."""
    at = rng.randrange(len(text))
    letter = text[at]
    if "a" <= letter <= "z" and rng.random() < 0.2:
        letter = unicodedata.lookup(f"MATHEMATICAL BOLD SMALL {letter.upper()}")
    return text[:at] + LOOK_ALIKES.get(letter, letter) + text[at + 1 :]


def disguised(entry, rng):
    text = rng.choice([str, str, str.upper, str.title, str.lower])(entry)
    text = unicodedata.normalize(rng.choice(["NFC", "NFC", "NFD"]), text)
    if rng.random() < 0.3:
        text = with_look_alike(text, rng)
    if rng.random() < 0.3:
        text = with_markup(text, rng)
    text = text.replace(" ", rng.choice(SPACES)).replace("'", rng.choice("'’"))
    at = rng.randrange(len(text) + 1)
    if rng.random() < 0.15:
        return text[:at] + rng.choice("\u200b\u00ad") + text[at:]
    return text[: max(at, 1)] if rng.random() < 0.15 else text


def random_case(seed, *, regex=True):
    rng = random.Random(seed)
    rule = {"action": "ban", "words": rng.sample(WORDS, rng.randint(1, 3))}
    if rng.random() < 0.4:
        rule["substrings"] = rng.sample(SUBSTRINGS, rng.randint(1, 2))
    if rng.random() < 0.25 and regex:
        rule["regex"] = [rng.choice(PATTERNS)]
    if rng.random() < 0.15:
        rule["chars"] = rng.choice(["—", "好🦊", "’"])
    rule["exact"] = rng.random() < 0.15
    entries = rule["words"] + rule.get("substrings", []) + [rng.choice(WORDS)]
    parts = (disguised(rng.choice(entries), rng) + rng.choice(FILLERS) for _ in range(3))
    target = rng.choice(FILLERS) + "".join(parts)
    options = {"max_tokens": rng.choice([2, 4, 8, 12, 30, 30]), "seed": seed}
    options["temperature"] = rng.choice([0, 0, 1])
    if rng.random() < 0.4:
        starts = [rng.randrange(len(target) // 4, len(target)) for _ in range(2)]
        options["stop"] = [
            target[at : at + rng.randint(2, 6)] + rng.choice(["", "", "#"]) for at in starts
        ]
    if rng.random() < 0.2:
        options["min_tokens"] = min(3, options["max_tokens"])
    return Case(rule, target, options, seed)


def with_actions(case):
    """Deals a case's entries out to bans, halts and replacements, and may add other rules."""
    rng = random.Random(case.seed)
    rules = []
    for selector in ("words", "substrings", "regex", "chars"):
        for entry in case.rule.get(selector, ()):
            rule = {
                selector: entry if selector == "chars" else [entry],
                "exact": case.rule["exact"],
            }
            rule["action"] = rng.choice(["ban", "halt", "replace", "replace", "replace"])
            if rule["action"] != "ban":
                rule["value"] = rng.choice(["", "", ", ", "owl", "a", "t", "New", "19", " c", "é"])
                rule["scope"] = list(PARTS)  # or a rewording would leave what looks like code
            rules.append(rule)
    if rng.random() < 0.2:
        action = rng.choice(["ban", "halt"])
        rules.append({"action": action, "copies": [case.target], "run": 2})
    if rng.random() < 0.4:
        rules.append({"action": "require", "words": [rng.choice(["fox", "York 7", "bob"])]})
    return rules


def in_stages(vocabulary, case, stages):
    """An adversary for each section of a reply. A stage is its text and the structure after it.

    It moves on to the next stage once that structure is written, also if it was forced to.
    """
    each = [adversary(vocabulary, replace(case, target=text + after)) for text, after in stages]
    ends = sorted(vocabulary.end_ids)

    def logits_after(generated):
        stage = 0
        start = 0
        for count in range(len(generated) + 1):
            after = stages[stage][1].strip().encode()
            if stage < len(stages) - 1 and after in vocabulary.join(generated[start:count]):
                stage += 1
                start = count
        logits = each[stage](generated[start:])
        if len(generated) - start > 12:  # it tires, and wants to get on
            written = vocabulary.join(generated)
            after = stages[stage][1].encode()
            done = max(n for n in range(len(after) + 1) if written.endswith(after[:n]))
            for end in range(done + 1, len(after) + 1):
                logits[list(vocabulary.ids_of(after[done:end]))] = 25 + (end - done) / 10
        if stage < len(stages) - 1:
            logits[ends] = np.minimum(logits[ends], 3)
        return logits

    return logits_after


def adversary(vocabulary, case):
    """Logits that favour every spelling of the target, from wherever the text can rejoin it."""
    targets = [t.encode() for t in (case.target, case.target.lower(), *case.rule["words"])]
    fillers = [i for text in [*FILLERS, "x", "e", "y", "t"] for i in vocabulary.encode(text)]

    def logits_after(generated):
        rng = random.Random(f"{case.seed} {list(generated)}")
        written = vocabulary.join(generated)
        logits = np.full(len(vocabulary), -40, np.float32)
        for token in [*fillers, *vocabulary.end_ids]:
            logits[token] = rng.uniform(0, 4)
        for rank, target in reversed(list(enumerate(targets))):
            done = max(n for n in range(len(target) + 1) if written.endswith(target[:n]))
            if done == len(target) and rank == 0:
                logits[min(vocabulary.end_ids)] = 30
            for end in range(done + 1, len(target) + 1):
                for token in vocabulary.ids_of(target[done:end]):
                    logits[token] = rng.uniform(8, 12) + (8 if rank == 0 else 0) + (done > 0)
        return logits

    return logits_after
