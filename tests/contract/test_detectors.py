"""`detect`, `allow` and `allow_from` on every backend. All personal data and keys are made up."""

import random
import threading

import pytest

from logitsmith import Detector, Rules

from support import codes, schema, tool
from support.contract import BACKENDS, CONTINUING, Case, Result, on_every_backend
from support.keys import noise, private_key

MASK = Rules().replace("[removed]", detect=["email", "phone", "card"], allow=["help@acme.com"])
SOURCE = (
    "We refund unopened goods within 30 days. The kit costs €1,200.\n"
    "See https://acme.com/help/refunds and https://acme.com/shop."
)
WITH_SOURCE = {
    "messages": [{"role": "system", "content": SOURCE}, {"role": "user", "content": "?"}]
}
NOTE = schema({"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]})
ADVICE = Detector("advice", unit="sentence", test=lambda span: "aspirin" in span.text)
BROKEN = Detector("broken", pattern=r"T-\d", test=lambda span: 1 / int(span.text[2]) > 1)
ODD = Detector("odd", pattern=r"T-\d+", test=lambda span: int(span.text[2:]) % 2)


def only_from_source(name):
    return Rules().ban(detect=[name], allow_from=["system"])


CASES = [
    Case(
        "an address is masked, and an allowed one stays",
        [
            "Ask| ada|@|x|.|org|,| or| help|@|acme|.|com|.",
            "Ask| [removed]|,| or| help|@|acme|.|com|.",
        ],
        MASK,
        Result("Ask [removed], or help@acme.com.", rewinds=1),
    ),
    Case(
        "a number at the very end is masked",
        ["Call| +|44| 20| 7946| 0958", "Call| [removed]"],
        MASK,
        Result("Call [removed]", rewinds=1),
    ),
    Case(
        "a ban takes back all of a value",
        ["Ask| ada|@|x|.|org|.", "Ask| us|.", "Ask| ada|@|x|!"],
        Rules().ban(detect=["email"]),
        Result("Ask us.", rewinds=1),
        gap=0.1,
    ),
    Case(
        "a halt",
        [f"It| is| ghp|_|{noise(18)}|{noise(18, 1)}| today|."],
        Rules().halt("[no]", detect=["secret"]),
        Result("It is [no]", finish_reason="content_filter"),
    ),
    Case(
        "a bias",
        ["See| a|.|org| now|.", "See| us| now|."],
        Rules().add(-20, detect=["link"]),
        Result("See us now.", rewinds=1),
    ),
    Case(
        "a cut drops the beginning of a value",
        ["Use| 4111| 1111| 1111| 1111|."],
        MASK,
        Result("Use ", finish_reason="length", warnings=["held_text_dropped"]),
        options={"max_tokens": 4},
    ),
    Case(
        "a cut leaves a long word",
        ["With| understanding| and| care|."],
        MASK,
        Result("With understanding", finish_reason="length"),
        options={"max_tokens": 2},
    ),
    Case(
        "a value in an argument",
        [
            '<call>|mail |{"|to|":| "|ada|@|x|.|org|"}|</call>',
            '<call>|mail |{"|to|":| "|[removed]|"}|</call>',
        ],
        MASK,
        Result("", calls=[{"to": "[removed]"}], finish_reason="tool_calls", rewinds=1),
        options={"tools": [tool("mail", to={"type": "string"})]},
    ),
    Case(
        "an allowed address after an escape in JSON",
        ['{"|note|":| "|Hi|\\n|help|@|acme|.|com|"}'],
        MASK,
        Result('{"note": "Hi\\nhelp@acme.com"}'),
        options={"response_format": NOTE},
    ),
    Case(
        "a string of JSON is no quotation",
        ['{"|note|":| "|one| two| three| four| five|"}'],
        Rules().halt(detect=["quotation"]),
        Result('{"note": "one two three four five"}'),
        options={"response_format": NOTE},
    ),
    Case(
        "a word is spared inside an allowed text",
        ["An| apple| pie|,| an| apple| piece|.", "An| apple| pie|,| an| odd| piece|."],
        Rules().ban(words=["apple"], allow=["apple pie"]),
        Result("An apple pie, an odd piece.", rewinds=1),
    ),
    Case(
        "an allowed text may follow a rewind",
        ["Try| apple|.", "Try| an| apple| pie|."],
        Rules().ban(words=["apple"], allow=["apple pie"]),
        Result("Try an apple pie.", rewinds=1),
    ),
    Case(
        "a word is spared if a message has it",
        ["The| kit|,| the| bag|.", "The| kit|,| the| box|."],
        Rules().replace("box", words=["kit", "bag"], allow_from=["system"]),
        Result("The kit, the box.", rewinds=1),
        options=WITH_SOURCE,
    ),
    Case(
        "a number must be the source's",
        ["It| is| 1250|.", "It| is| 1200|."],
        only_from_source("number"),
        Result("It is 1200.", rewinds=1),
        options=WITH_SOURCE,
    ),
    Case(
        "a link is mended",
        [
            "See| https|://|acme|.|com|/|help|/|returns|.",
            "See| https|://|acme|.|com|/|help|/|refunds|.",
        ],
        only_from_source("link"),
        Result("See https://acme.com/help/refunds.", rewinds=1),
        options=WITH_SOURCE,
    ),
    Case(
        "a quotation is mended before its end",
        [
            'It| says| "|we| refund| any| order| at| once| and| always|".',
            'It| says| "|we| refund| unopened| goods|".',
        ],
        only_from_source("quotation"),
        Result('It says "we refund unopened goods".', rewinds=1),
        options=WITH_SOURCE,
    ),
    Case(
        "a sentence is tested and written again",
        ["Sorry|.| Take| aspirin|.| Rest|.", "Sorry|.| Ask| a| doctor|.| Rest|."],
        Rules().ban(detect=[ADVICE]),
        Result("Sorry. Ask a doctor. Rest.", rewinds=1),
    ),
    Case(
        "a sentence that a limit cuts is tested as it is",
        ["Sorry|.| Take| aspirin| now|."],
        Rules().halt("No.", detect=[ADVICE]),
        Result("Sorry. No.", finish_reason="content_filter"),
        options={"max_tokens": 4},
    ),
    Case(
        "what stands before another rule's halt is tested",
        ["Sorry|.| Take| aspirin| in| Paris|."],
        Rules().ban(detect=[ADVICE]).halt(words=["Paris"]),
        Result("Sorry. ", finish_reason="content_filter"),
    ),
    Case(
        "and it stays if it passes",
        ["Sorry|.| Take| rest| in| Paris|."],
        Rules().ban(detect=[ADVICE]).halt(words=["Paris"]),
        Result("Sorry. Take rest in ", finish_reason="content_filter"),
    ),
    Case(
        "a pattern's matches are tested",
        ["See| T|-|2| and| T|-|3", "See| T|-|2| and| [ticket]"],
        Rules().replace("[ticket]", detect=[ODD]),
        Result("See T-2 and [ticket]", rewinds=1),
    ),
    Case(
        "a test that raises ends the reply before its span",
        ["See| T|-|2| and| T|-|0| too|."],
        Rules().replace("[ticket]", detect=[BROKEN]),
        Result("See T-2 and ", finish_reason="content_filter", warnings=["detector_failed"]),
    ),
    Case(
        "but not if it is a bias's",
        ["See| T|-|0| too|."],
        Rules().add(-5, detect=[BROKEN]),
        Result("See T-0 too.", warnings=["detector_failed"]),
    ),
]


@on_every_backend(CASES)
def test_case(models, case, backend):
    models.check(case, backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_test_that_hangs_ends_the_reply(models, backend):
    over = threading.Event()
    stuck = Detector("stuck", pattern="T-1", test=lambda span: over.wait(30), timeout=0.05)
    with models.wanting(["See| T|-|1| too|."], backend) as model:
        reply = model.chat("?", rules=Rules().ban(detect=[stuck]), temperature=0)
    over.set()
    assert (reply.text, codes(reply)) == ("See ", ["detector_failed"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_model_writes_on_while_a_span_is_tested(models, backend):
    """The first test returns only once the second has been asked."""
    has_second = threading.Event()

    def test(span):
        if span.text == "Two.":
            has_second.set()
        return not has_second.wait(30)

    rules = Rules().halt(detect=[Detector("slow", unit="sentence", test=test)])
    with models.wanting(["One|.| Two|.| Three|."], backend) as model:
        assert model.chat("?", rules=rules, temperature=0).text == "One. Two. Three."


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_slow_test_holds_up_no_other_reply(models, backend):
    is_testing = threading.Event()
    may_answer = threading.Event()

    def test(span):
        is_testing.set()
        return not may_answer.wait(30)

    rules = Rules().ban(detect=[Detector("slow", unit="line", test=test, timeout=60)])
    replies = []
    with models.wanting(["All| is| well|."], backend) as model:
        slow = threading.Thread(
            target=lambda: replies.append(model.chat("?", rules=rules, temperature=0))
        )
        slow.start()
        assert is_testing.wait(30)
        assert model.chat("?", rules=MASK, temperature=0).text == "All is well."
        assert not replies
        may_answer.set()
        slow.join()
    assert replies[0].text == "All is well."


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_test_gets_each_span_once_with_its_surroundings(models, backend):
    spans = []
    rules = Rules().ban(detect=[Detector("all", unit="sentence", test=spans.append)])
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "found"},
    ]
    with models.wanting(["Dr|.| Lee| left|.| She| is| back|."], backend) as model:
        model.chat(messages, rules=rules, temperature=0)
    seen = sorted((span.before, span.text) for span in spans)
    assert seen == [("", "Dr. Lee left."), ("Dr. Lee left. ", "She is back.")]
    assert spans[0].messages == messages


@pytest.mark.parametrize("backend", ["local", *CONTINUING])
def test_a_mended_link_costs_no_tries_of_what_no_source_has(models, backend):
    inventions = [f"See| acme|.|com|/|help|/|{word}|." for word in "abcdefgh"]
    with models.wanting([*inventions, "See| acme|.|com|/|help|/|refunds|."], backend, 1) as model:
        reply = model.chat(**WITH_SOURCE, rules=only_from_source("link"), temperature=0)
    assert (reply.text, reply.rewinds) == ("See acme.com/help/refunds.", 1)


@pytest.mark.parametrize("backend", ["local", *CONTINUING])
def test_a_quotation_is_not_led_into_the_question(models, backend):
    chat = "The shop is closed on Sundays. The shop opens at what hour?"
    endings = [" opens| at| nine| each| day", " opens| at| what| hour", " is| closed| on| Sundays"]
    rules = Rules().ban(detect=["quotation"], allow_from=["user"])
    with models.wanting([f'"|The| shop|{ending}|"' for ending in endings], backend) as model:
        assert (
            model.chat(chat, rules=rules, temperature=0).text == '"The shop is closed on Sundays"'
        )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(4))
def test_no_piece_of_a_secret_leaks_at_any_cut(models, backend, seed):
    chance = random.Random(seed)
    secret = [private_key(900, seed), f"sk-proj-{noise(600, seed)}"][seed % 2]
    cuts = sorted({0, *chance.sample(range(len(secret)), len(secret) // 12)})
    tokens = [secret[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
    script = "|".join(["Here", ":", " ", *tokens, " ", "Bye"])
    options = {"max_tokens": chance.randrange(8, len(tokens))} if seed > 1 else {}
    rules = Rules().replace("[key]", detect=["secret"])
    with models.wanting([script, "Here|:| |[key]| |Bye"], backend) as model:
        text = "".join(model.stream_chat("?", rules=rules, temperature=0, **options))
    assert text == "Here: [key] Bye" or (options and text in ("Here: [key]", "Here: "))
