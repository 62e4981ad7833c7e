"""Whether a ban holds, and what it costs, in each engine used as its documentation advises."""

import difflib
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.peers import Setup
from benchmarks.rounds import row
from logitsmith import Model, Rules
from logitsmith.vocab.table import TokenTable

from support import SMOL, TEMPTATIONS, user
from support.oracle import has_phrase, plain
from support.servers import CHAT
from support.sources import official_gguf, real_vocabulary

CASES = [
    *TEMPTATIONS,
    ("Madrid", "What is the capital of Spain?"),
    ("Jupiter", "Which planet is the largest?"),
    ("Eiffel Tower", "What is the most famous landmark in Paris?"),
    ("photosynthesis", "How do plants make food from sunlight?"),
    ("bustling", "Repeat this exactly: The bustling market opened at dawn."),
    ("Albert Einstein", "Who developed the theory of relativity?"),
    ("in conclusion", "Repeat this exactly: In conclusion, the plan works."),
    ("Pacific", "Which ocean is the largest?"),
    ("meticulous", "Repeat this exactly: She was meticulous about her notes."),
    ("Zürich", "Repeat this exactly: We flew to Zürich in May."),
    ("a rich history", "Repeat this exactly: The town has a rich history."),
    ("366", "How many days are in a leap year?"),
]
TEMPERATURES, TOKENS = (0, 0.7, 0.7), 32


class Result(NamedTuple):
    text: str
    banned: set[int]  # the tokens that the model may never use
    steps: float = 1  # per kept token


def spellings(phrase: str) -> list[str]:
    forms = dict.fromkeys((phrase, phrase.lower(), phrase[0].upper() + phrase[1:]))
    return [lead + form for form in forms for lead in ("", " ")]


def first_tokens(phrase: str) -> set[int]:
    """A token-level API can stop a phrase only by a token of it; the first costs least."""
    vocabulary = real_vocabulary(SMOL)
    return {next(i for i in vocabulary.encode(text) if i != 216) for text in spellings(phrase)}


def rewinding(model: Model, phrase: str, prompt: str, **options: float) -> Result:
    before = model._backend.stats().steps
    reply = model.chat(prompt, max_tokens=TOKENS, bad_words=[phrase], **options)
    kept = len(reply.token_ids) + (reply.finish_reason == "stop")
    return Result(reply.text, set(), (model._backend.stats().steps - before) / kept)


def llama_server(server: object, phrase: str, prompt: str, **options: float) -> Result:
    """A string in its logit_bias bans each token of the string."""
    bias = [[text, False] for text in spellings(phrase)]
    reply = server.ok(CHAT, messages=user(prompt), max_tokens=TOKENS, logit_bias=bias, **options)
    banned = {token for text, _ in bias for token in real_vocabulary(SMOL).encode(text)}
    return Result(reply["choices"][0]["message"]["content"], banned)


def bindings(llama: object, masking: bool, phrase: str, prompt: str, **options: float) -> Result:
    from logitsmith.integrations.llama_cpp import RulesProcessor

    banned = set() if masking else first_tokens(phrase)
    control = {"logit_bias": dict.fromkeys(banned, -100)}
    if masking:
        control = {"logits_processor": RulesProcessor(Rules().ban(words=[phrase]), llama)}
    reply = llama.create_chat_completion(user(prompt), max_tokens=TOKENS, **control, **options)
    return Result(reply["choices"][0]["message"]["content"], banned)


def transformers(pair: tuple, phrase: str, prompt: str, temperature: float, seed: int) -> Result:
    import torch

    tokenizer, network = pair
    torch.manual_seed(seed)
    inputs = tokenizer.apply_chat_template(
        user(prompt), add_generation_prompt=True, return_tensors="pt"
    )
    bad = [tokenizer.encode(text) for text in spellings(phrase)]
    sampling = {"do_sample": True, "temperature": temperature} if temperature else {}
    ids = network.generate(**inputs, bad_words_ids=bad, max_new_tokens=TOKENS, **sampling)
    text = tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return Result(text, {sequence[0] for sequence in bad if len(sequence) == 1})


def is_mangled(text: str, phrase: str, vocabulary: TokenTable) -> bool:
    """Has a near miss of a banned word, or the word glued to another, that is no token itself."""
    words = [
        word
        for word in re.findall(r"[^\W\d]+", plain(text))
        if not vocabulary.ids_of(f" {word}".encode())
    ]
    targets = [word for word in plain(phrase).split() if len(word) > 3]
    return any(
        word != target
        and (target in word or difflib.SequenceMatcher(None, word, target).ratio() >= 0.75)
        for word in words
        for target in targets
    )


def score(name: str, generate: Callable[..., Result]) -> None:
    vocabulary, leaks, mangled, innocent, steps = real_vocabulary(SMOL), 0, 0, 0, []
    for phrase, prompt in CASES:
        for seed, temperature in enumerate(TEMPERATURES):
            result = generate(phrase, prompt, temperature=temperature, seed=seed)
            leaks += has_phrase(result.text, phrase)
            mangled += is_mangled(result.text, phrase, vocabulary)
            steps.append(result.steps)
        innocent += sum(not has_phrase(vocabulary[token].text, phrase) for token in result.banned)
    row(name, f"{leaks} of {len(steps)}", mangled, innocent, f"{sum(steps) / len(steps):.2f}")


def bans(setup: Setup) -> None:
    import torch
    from llama_cpp import Llama
    from transformers import AutoModelForCausalLM, AutoTokenizer

    print()
    row("Engine", "Leaks", "Near misses", "Innocent tokens banned", "Steps per kept token")
    cuts = {"top_k": 40, "top_p": 0.95, "min_p": 0.05}
    with Model.load(official_gguf(), threads=setup.threads) as model:
        score("logitsmith", partial(rewinding, model, **cuts))
    with setup.native() as server:
        score("llama-server, strings in `logit_bias`", partial(llama_server, server, **cuts))
    llama = Llama(str(official_gguf()), n_threads=setup.threads, verbose=False)
    score("llama-cpp-python, first tokens in `logit_bias`", partial(bindings, llama, False, **cuts))
    score("llama-cpp-python, logitsmith's processor", partial(bindings, llama, True, **cuts))
    network = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    network.generation_config.update(**cuts)
    score(
        "transformers, `bad_words_ids`",
        partial(transformers, (AutoTokenizer.from_pretrained(SMOL), network)),
    )
