"""What must hold through any real upstream that runs SmolLM2-135M-Instruct."""

import json

from logitsmith import Rules

from support import FRANCE, TEMPTATIONS, schema
from support.oracle import has_phrase, plain

# The proxy raises the temperature where a greedy model is stuck, so these need a seed too.
SHORT = {"temperature": 0, "max_tokens": 16, "seed": 1}
FOX = "Hi 🦊 there. Hi 🦊 there. Hi"


def assert_bans_hold(model):
    rewinds = 0
    for phrase, prompt in TEMPTATIONS:
        stream = model.stream_chat(prompt, bad_words=[phrase], **SHORT)
        text = "".join(stream)
        assert text.strip()
        assert not has_phrase(text, phrase), text
        assert plain(phrase) not in plain(text).replace(f"{phrase}s", ""), ("glued", text)
        assert "  " not in text
        rewinds += bool(stream.reply.rewinds)
    assert rewinds >= len(TEMPTATIONS) - 2
    free = model.chat(FRANCE, temperature=0, max_tokens=7)
    assert free.text == "The capital of France is Paris."
    assert model.chat(FRANCE, bad_words=["Par"], temperature=0, max_tokens=7) == free
    raw = model.complete("The capital of France is", bad_words=["Paris"], **SHORT)
    assert raw.rewinds
    assert not has_phrase(raw.text, "Paris")


def assert_the_other_rules_hold(model):
    def chat(prompt, rules, **options):
        return model.chat(prompt, rules=rules, **SHORT | options)

    replaced = chat(FRANCE, Rules().replace("Lutetia", words=["Paris"]))
    assert replaced.text.startswith("The capital of France is Lutetia")
    halted = chat(FRANCE, Rules().halt("[no]", regex=[r"P\w{4}"]))
    assert (halted.text, halted.finish_reason) == (
        "The capital of France is [no]",
        "content_filter",
    )
    assert "Paris" not in chat(FRANCE, Rules().add(-30, words=["Paris"])).text
    assert has_phrase(chat(FRANCE, Rules().require(words=["Seine"])).text, "Seine")
    assert "🦊" in model.complete(FOX, bad_words=["x"], **SHORT).text
    plain_text = model.complete(FOX, rules=Rules().only(classes=["ascii"]), **SHORT)
    assert plain_text.text.isascii()
    assert plain_text.finish_reason != "content_filter"
    decision = model.choose("The capital of France is", ["Lyon", "Paris"], raw=True)
    assert (decision.choice, decision.coverage > 0.1) == ("Paris", True)
    city = schema(
        {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
    )
    everywhere = Rules().replace("Lyon", words=["Paris", "city"], scope=["answer"])
    answer = chat(FRANCE, everywhere, response_format=city)
    # At a raised temperature, a try can spend all its tokens on spaces.
    assert answer.finish_reason in ("content_filter", "length"), answer
    assert not has_phrase(answer.text, "Lyon")
    assert not has_phrase(answer.text, "Paris")
    free_city = schema(
        {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    )
    rules = Rules().replace("Lyon", words=["Paris", "city"])
    answer = chat(FRANCE, rules, response_format=free_city, max_tokens=40)
    assert "Lyon" in json.loads(answer.text)["city"]
