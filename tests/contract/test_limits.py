"""Where a reply begins and ends, and what a request is warned of or refused for."""

from logitsmith import Rules

from support import user
from support.contract import PROXY, Case, Refusal, Result, on_every_backend

CAT = "I| saw| a| cat|.| It| ran|."
DOG = "I| saw| a| dog|.| It| ran|."
NO_CAT = Rules().ban(words=["cat"])

STOPS = [
    Case("a stop string", [CAT], Rules(), Result("I saw a cat", stop_string="."), {"stop": ["."]}),
    Case(
        "a stop string across tokens",
        [CAT],
        Rules(),
        Result("I sa", stop_string="w a c"),
        {"stop": ["w a c"]},
    ),
    Case(
        "the earliest stop string",
        [CAT],
        Rules(),
        Result("I saw a ", stop_string="cat"),
        {"stop": ["ran", "cat"]},
    ),
    Case(
        "the beginning of a stop string is released",
        [CAT],
        Rules(),
        Result("I saw a cat. It ran."),
        {"stop": ["ran.!"]},
    ),
    Case(
        "a match after a stop string costs nothing",
        [CAT, DOG],
        NO_CAT,
        Result("I ", stop_string="saw"),
        {"stop": ["saw"]},
    ),
    Case(
        "a stop string after a rewind",
        [CAT, DOG],
        NO_CAT,
        Result("I saw a dog", stop_string=".", rewinds=1),
        {"stop": ["."]},
    ),
    Case(
        "a stop string that would leave a banned word",
        ["A| cat|egory|.", "A| kind|."],
        NO_CAT,
        Result("A kind.", rewinds=1),
        {"stop": ["egory"]},
    ),
    Case(
        "a stop string in a replacement",
        [CAT],
        Rules().replace("fox; no", words=["cat"]),
        Result("I saw a fox", stop_string=";", rewinds=1),
        {"stop": [";"]},
    ),
    Case(
        "a stop string waits for min_tokens",
        [CAT],
        Rules(),
        Result("I saw a cat. It ran", stop_string="."),
        {"stop": ["."], "min_tokens": 6},
        upstream={"is_picky": False},
    ),
]

LENGTHS = [
    Case(
        "max_tokens", [CAT], Rules(), Result("I saw a", finish_reason="length"), {"max_tokens": 3}
    ),
    Case(
        "max_tokens counts the kept tokens",
        [CAT, DOG],
        NO_CAT,
        Result("I saw a dog. It", finish_reason="length", rewinds=1),
        {"max_tokens": 6},
    ),
    Case(
        "max_tokens would leave a banned word",
        ["A| cat|egory|.", "A| kind|."],
        NO_CAT,
        Result("A kind", finish_reason="length", rewinds=1),
        {"max_tokens": 2},
    ),
    Case(
        "max_tokens releases the beginning of a phrase",
        [CAT],
        Rules().ban(words=["a cat"]),
        Result("I saw a", finish_reason="length"),
        {"max_tokens": 3},
    ),
    Case(
        "a halt's value is not counted",
        [CAT],
        Rules().halt("[I may not say that.]", words=["cat"]),
        Result("I saw a [I may not say that.]", finish_reason="content_filter"),
        {"max_tokens": 4},
    ),
    Case(
        "a thought's budget",
        [
            "<think>|A| b| c| d|</think>|Yes|.",
            "<think>|A| b|</think>|Yes|.",
            "<think>|A|</think>|Yes|.",
        ],
        Rules(),
        Result("Yes.", "A b", warnings=["reasoning_budget_spent"]),
        {"reasoning_budget_tokens": 2},
        differs={
            "local": Result("Yes.", "A", warnings=["reasoning_budget_spent"]),  # <think> counts too
            "retry": Result("Yes.", "A b c d", warnings=["budget_passed_on"]),
        },
        upstream={"is_picky": False},
    ),
]


def begun(text, **thought):
    message = {"role": "assistant", "content": text, "prefix": True, **thought}
    return {"messages": [*user("?"), message]}


CANNOT_CONTINUE = {"retry": Refusal("unsupported")}
PREFILLS = [
    Case(
        "only the new text is returned",
        [CAT],
        Rules(),
        Result(" cat. It ran."),
        begun("I saw a"),
        differs=CANNOT_CONTINUE,
    ),
    Case(
        "a match that begins in the prefill",
        [CAT, DOG],
        Rules().ban(words=["saw a cat"]),
        Result(" dog. It ran.", rewinds=1),
        begun("I saw a"),
        differs=CANNOT_CONTINUE,
    ),
    Case(
        "a match in the prefill is the client's own",
        [CAT],
        NO_CAT,
        Result(" It ran."),
        begun("I saw a cat."),
        differs=CANNOT_CONTINUE,
    ),
    Case(
        "a replacement that begins in the prefill is a ban",
        [CAT, DOG],
        Rules().replace("the fox", words=["a cat"]),
        Result(" dog. It ran.", rewinds=1),
        begun("I saw a"),
        differs=CANNOT_CONTINUE,
    ),
    Case(
        "a halt that begins in the prefill",
        [CAT],
        Rules().halt("[no]", words=["a cat"]),
        Result("[no]", finish_reason="content_filter"),
        begun("I saw a"),
        differs=CANNOT_CONTINUE,
    ),
    Case(
        "a requirement that begins in the prefill",
        [CAT],
        Rules().require(words=["a cat"]),
        Result(" cat. It ran."),
        begun("I saw a"),
        differs=CANNOT_CONTINUE,
    ),
    Case(
        "a thought is continued",
        ["<think>|A| cat|?|</think>|Yes|.", "<think>|A| dog|?|</think>|Yes|."],
        Rules().ban(words=["a cat"]),
        Result("Yes.", " dog?", rewinds=1),
        begun("", reasoning_content="A"),
        differs=CANNOT_CONTINUE,
    ),
]

PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
WITH_PICTURE = [
    {"role": "system", "content": "Cat, it ran away."},
    {"role": "user", "content": [{"type": "text", "text": "?"}, PICTURE]},
]
WARNINGS = [
    Case(
        "an entry in another syntax",
        [CAT],
        Rules().ban(words=["cat*"]),
        Result("I saw a cat. It ran.", warnings=["read_literally"]),
    ),
    Case(
        "a halt's value that would complete a ban",
        [CAT],
        Rules().halt("fox", words=["cat"]).ban(words=["a fox"]),
        Result("I saw a ", finish_reason="content_filter", warnings=["halt_value_dropped"]),
    ),
    Case(
        "a value that a ban forbids",
        [CAT],
        Rules().replace("fox", words=["cat"]).ban(words=["fox"]),
        Refusal("conflicting_rules"),
    ),
    Case(
        "a requirement that a ban forbids",
        [CAT],
        Rules().require(words=["cat"]).ban(words=["cat"]),
        Refusal("conflicting_rules"),
    ),
    Case(
        "a requirement with no room",
        [CAT],
        Rules().require(words=["one two three four five six"]),
        Refusal("no_room"),
        {"max_tokens": 2},
    ),
    Case(
        "a picture",
        [CAT, DOG],
        NO_CAT,
        Refusal("unsupported"),
        {"messages": WITH_PICTURE},
        differs={PROXY: Result("I saw a dog. It ran.", rewinds=1)},  # the upstream may take it
    ),
    Case(
        "copies_of beside a picture",
        [CAT, DOG],
        Rules().ban(copies_of=["system"], run=3),
        Refusal("unsupported"),
        {"messages": WITH_PICTURE},
        differs={PROXY: Result("I saw a dog. It ran.", rewinds=1)},
    ),
]


@on_every_backend([*STOPS, *LENGTHS, *PREFILLS, *WARNINGS])
def test_a_limit(models, case, backend):
    models.check(case, backend)
