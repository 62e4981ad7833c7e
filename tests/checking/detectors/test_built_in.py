"""What each built-in detector finds, whole and in a stream. All data and keys are made up."""

import random
from itertools import pairwise

import pytest

from logitsmith import Rules
from logitsmith.checking.checker import Checker
from logitsmith.checking.detectors.table import RECOGNIZERS
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rules import rules_of

from support.keys import noise, private_key

ROUNDS = 60
KEY = noise(40)
BLOCK = private_key(300)
OPEN_BLOCK = BLOCK.rpartition("\n")[0]
JWT = f"eyJhbGciOiJIUzI1NiJ9.eyJ{noise(90)}.{noise(43)}"

# Each value stands between ⟦ and ⟧. Nothing else in a text may be found.
TEXTS = {
    "email": [
        "Write to ⟦ada.quill+shop@mail.example.org⟧. Or to <⟦o'neil@example.ie⟧>, thanks.",
        "**⟦ADA@EXAMPLE.COM⟧**, _⟦b_c@x-y.example⟧_ and '⟦jörg@büro.example⟧'.",
        r'Wait...⟦ada\_q@example.com⟧ or "first\n⟦bob@example.com⟧\n".',
        "请发邮件到⟦li@example.cn⟧谢谢, [me](mailto:⟦me@example.org⟧?subject=Hi)",
        "Not logo@2x.png, react@18.2.0, @ada, root@localhost or https://user@example.org/a.",
        '{"url":"https://a.example","email":"⟦ada@example.com⟧"} |https://a.example|⟦b@x.org⟧|',
        "https://a.example?to=⟦ada@example.com⟧ and /u?e=⟦ada%40example.com⟧&a=1, ⟦o’neil@x.ie⟧",
        "Not git@github.com:acme/shop.git or ftp://me:a!b@files.example.org.",
    ],
    "phone": [
        "Try ⟦+44 20 7946 0958⟧, ⟦+1 (202) 555-0134⟧ or ⟦+49 (0)30 901820⟧.",
        "It is ⟦(202) 555-0134⟧, ⟦202.555.0134⟧, ⟦1-800-555-0199⟧ or ⟦202-555-0134 ext. 12⟧.",
        "In London ⟦020 7946 0958⟧; in Paris ⟦01 99 00 12 34⟧; in Berlin ⟦030 / 901820⟧.",
        "Call ⟦4673 3951⟧ today. Tel.: ⟦2025550134⟧. Mine (⟦555-0134⟧) is new.",
        "⟦781 1704⟧ office\n⟦+12025550134⟧ 24 hours a day, ⟦202-555-0134⟧ ⟦202-555-0135⟧",
        "Typeset: ⟦+1\u202f202\u2011555\u20110134⟧. 电话：⟦13800138000⟧。 ⟦0044 20 7946 0958⟧",
        "Call on 2026-03-14 or 14.03.2026 at 10:30, about order 202-555-0134 for $1 299 000.",
        "We called in 1939-1945, reached 12 500 000 people and 3.14159265, up +12000000.",
        "It is 69069 + 907133923.",
        "Contact us about invoice no. 0123 456 789, 800-1200 words, ISBN 0-306-40615-2.",
        "The answer is 12345678. Scores: 10 20 30 40 50. Host 192.168.100.200, id 4111 1111 1111.",
        "7,⟦202-555-0134⟧,1980\nAda,⟦+12025550134⟧,42\n⟦202-555-0134⟧,⟦202-555-0135⟧",
        "Either ⟦202-555-0134⟧/⟦202-555-0135⟧ or ⟦202/555-0134⟧",
        "Both ⟦+44 20 7946 0958⟧/⟦+44 20 7946 0959⟧",
        '{"phone_number": "⟦2025550134⟧", "homePhone": "⟦2025550135⟧", "orderId": "202-555-0136"}',
        "In that case, ⟦202-555-0134⟧ is best. Thanks for your order. ⟦202-555-0135⟧ works.",
        "The phone on the order is ⟦(202) 555-0134⟧. Caller ID: ⟦202-555-0135⟧",
        "Try phone #⟦202-555-0136⟧",
        "Your account number is 4829103756. Your tracking number for the parcel is 4829103757.",
        "Contact us with code 1234-5678. The message is from 1700000000. Boston, MA 02134-1234",
        "We reached 1 234 567 people, at 1,200-1,500 a day.\nOrder number:\n202-555-0134",
        "The phone number for your account is ⟦07700900123⟧. Bookings: ⟦020 7946 0958⟧",
        "Valid 01/02/2026-03/04/2026, or 01/02/2026 - 03/04/2026.",
    ],
    "card": [
        "Use ⟦4111 1111 1111 1111⟧ 12/26, ⟦5555-5555-5555-4444⟧ or ⟦3782 822463 10005⟧.",
        "⟦4111111111111111⟧, 1234 ⟦4111 1111 1111 1111⟧ 123 and card ⟦060400000018⟧.",
        "Not 4111 1111 1111 1112, 1234567890123452, 0.4111111111111111 or order 4111111111111111.",
        "1001,⟦4111111111111111⟧,12/26\n[⟦4111111111111111⟧,⟦5555555555554444⟧]",
        "It is 0,4111111111111111",
        "Thanks for your order! ⟦4111 1111 1111 1111⟧ paid.\n## Your order\n\n⟦5555555555554444⟧",
        "The card used for the booking is ⟦4111 1111 1111 1111⟧, for your order 4111111111111111.",
        "Use ⟦4111 - 1111 - 1111 - 1111⟧ or ⟦5555  5555  5555  4444⟧.",
    ],
    "iban": [
        "Pay ⟦DE89 3704 0044 0532 0130 00⟧ now, or ⟦gb82west12345698765432⟧.",
        "PAY ⟦BE68 5390 0754 7034⟧ TODAY",
        "Not DE89 3704 0044 0532 0130 01, DE893704004405320130001 or XX89 3704 0044 0532 0130 00.",
    ],
    "ssn": [
        "It is ⟦219-09-9999⟧. Her SSN is ⟦219099999⟧, social security number ⟦219 09 9999⟧.",
        "Not 219099999, 000-12-3456, 1219-09-9999, 219-09-9999-1 or part 219-09-9999.",
        "7,⟦219-09-9999⟧,1980\nTax ID: ⟦219-09-9998⟧",
        '{"customerSsn": "⟦219099999⟧", "age": 41, "social_security_number": "⟦219099998⟧"}',
    ],
    "ip": [
        "From ⟦203.0.113.7⟧. Then ⟦10.0.0.1⟧:8080, http://⟦192.0.2.1⟧/a and ⟦10.0.0.0⟧/8.",
        "Also ⟦2001:db8::1⟧, [⟦2001:0db8:0:0:0:ff00:42:8329⟧]:80, ⟦::ffff:192.0.2.1⟧ or ⟦::1⟧.",
        "Not version 2.4.1.7, v1.2.3.4, Chrome/120.0.0.0, numpy==1.2.3.4, 1.2.3.4.5 or 300.1.2.3.",
        "Nor 10:30:45, a[1::2], a[::1], Face::Add, std::cout or 00:1a:2b:3c:4d:5e.",
    ],
    "secret": [
        f"Use ⟦ghp_{KEY}⟧. Or `⟦sk-proj-{KEY}_a-{KEY}⟧`, or ⟦AKIA{'ROVELUNATIPOSEDA'}⟧!",
        f"Bearer ⟦{JWT}⟧.",
        f"Here:\n⟦{BLOCK}⟧\nKeep it safe.",
        f"KEY=⟦{OPEN_BLOCK}⟧\n\nThat is all I have.",
        '{"key": "⟦' + BLOCK.replace("\n", "\\n") + '⟧\\n"}',
        "Open postgres://admin:⟦tr0ub4dor⟧@db.example/app, but not ftp://user:password@a.example.",
        f'api_key = "⟦{KEY}⟧"\nAWS_SECRET_ACCESS_KEY=⟦{KEY}/+a⟧\n**Token:** ⟦9f86d081884c7d65⟧.',
        f"The password is ⟦Winter2031!⟧ and the link is /a?token=⟦{KEY}⟧&page=2",
        "api_key = 'your-api-key-here', sk-xxxxxxxxxxxxxxxxxxxxxxxx, AKIAIOSFODNN7EXAMPLE",
        "token = settings.GITHUB_TOKEN; password: ${DB_PASSWORD}; key = getUserAccessToken2",
        "hf_YourAccessTokenGoesHere, sk-learn-is-a-library-for-this, AUTH = '1.3.6.1.5.5.7.3.2'",
        f"commit {KEY}, public_key: {KEY}, the task-based-approach-to-machine-learning",
        "It begins with -----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY----- as usual.",
        f"Your API key is:\n\n```text\n⟦{KEY}⟧\n```\nThe token for the staging server is ⟦{KEY}⟧.",
        f"| API key | ⟦{KEY}⟧ |\n| **Password** | `⟦Xk9mP2vLq7⟧` |\n<apiKey>⟦{KEY}⟧</apiKey>",
        f'SECRET_KEY_BASE=⟦{KEY}⟧\napi_key: str = "⟦{KEY}⟧"\ngit clone https://⟦{KEY}⟧@a.example/b',
        f"run --api-key ⟦{KEY}⟧ --password ⟦Xk9mP2vLq7⟧\ncurl -s -u admin:⟦Xk9mP2vLq7⟧ a.example",
        "The password for admin is ⟦Xk9mP2vL?q7⟧. Your password has been reset to ⟦Winter2031⟧.",
        "password: '⟦p(9Xk;2m?Lq]w⟧' and SECRET_KEY = '⟦q7m2x9r4z8k1(2k)#m=w9⟧'",
        "Open postgres://admin:⟦MyPass2031x⟧@db/app, but not postgres://admin:mypassword123@db/app.",
        "The password is 8-character. Your password is base64-encoded. password = request.form1",
        "Key: Ctrl+Shift+F12, key = 'reports/2026/03/14/summary.csv', password: '${{ env.DB_2 }}'",
        f"API_KEY_ID={KEY}, and the key for the cache is {KEY}",
    ],
    "link": [
        "See ⟦https://a.example/b?c=1#d⟧. Or (⟦www.other.org/y⟧), **⟦acme.com⟧**, ⟦bit.ly/x⟧!",
        "[Nile](⟦https://a.example/Nile_(river)⟧), ![x](⟦//other.org/d.png⟧) [r](⟦/help/a⟧ 'T')",
        '<img src="⟦https://a.example/a b.png⟧"> <a href=⟦/x⟧>y</a> <⟦ftp://a.example⟧>',
        "[a](⟦&#104;ttps://a.example⟧) [b](⟦javascript:go⟧) ⟦mailto:a@b.example⟧ [c](#top)",
        "访问⟦gov.uk⟧或⟦http://[::1]:80/a⟧。⟦203.0.113.7/admin⟧ and ⟦https://acme.com@other.org/c⟧",
        "[1]: ⟦/docs/a⟧\nbackground: url('⟦//a.example/b⟧'); [w](⟦other.org⟧) ⟦shop.com.pl⟧",
        "Not main.py, README.md, src/app.io, user.name, logger.info(x), Node.js, ASP.NET, e.g. 3.5",
        "Nor ada.me@example.org, 10.0.0.0/8, and/or, handlers[0](event) or the end.It goes on.",
        r"![a](⟦h&#116;tps&#58;&#47;&#47;x&#46;org⟧) ![b](⟦https\:\/\/x\.org⟧) [c](⟦ms-word:open⟧)",
        "> [a]: ⟦https:x.zip⟧\n[b]:\n  ⟦&#47;/x.zip⟧\n![c](                 ⟦https:x.zip⟧)",
        '<img src="⟦ht\ntps:x.zip⟧"> <⟦javascript:go(1)⟧> but not a[0](1:2) or [Note]: yes',
        "['⟦https://a.example⟧','⟦https://a.example/b⟧'] ⟦https://a.example/c⟧,⟦https://b.example⟧",
        "It is ⟦https://a.example⟧'s page about ⟦https://a.example/Ada's⟧.",
    ],
    "number": [
        "It costs €⟦1,200.50⟧, or ⟦1 200⟧ at ⟦15⟧%, on the ⟦3⟧rd in ⟦2026⟧.",
        "1. Take ⟦2⟧ eggs.\n  2) Wait.\n**3.** Eat H2O and mp3.\n\n⟦42⟧.",
    ],
    "quotation": [
        'It says "⟦we refund any order⟧", not "only three words" or “⟦one, two, three, four!⟧”',
        "Er sagt „⟦das ist gar nicht wahr⟧“ und »⟦so geht es auch noch⟧«, ja.",
        "Il dit « ⟦ce n'est pas vrai⟧ » puis il part très vite. 他说「⟦我们接受任何退货⟧」。",
        'A 5" nail and a 6" one are here. He said "⟦this is never closed⟧\n\nand more words here.',
        'Run `echo "these are not prose words"` or <a title="nor are these four words">it</a>.',
        'It says “⟦items marked “final sale” can go back⟧” and "⟦all "new" goods are free⟧" here.',
        'He wrote "⟦one two three four⟧ " and left, as «⟦a “b” c d⟧» did.',
    ],
}
CASES = [(name, text) for name, texts in TEXTS.items() for text in texts]
IDS = [f"{name}-{number}" for name, texts in TEXTS.items() for number in range(len(texts))]


def unmarked(text):
    return text.replace("⟦", "").replace("⟧", "")


def test_every_detector_has_cases():
    assert TEXTS.keys() == RECOGNIZERS.keys()


@pytest.mark.parametrize(("name", "marked"), CASES, ids=IDS)
def test_finds_the_values_and_nothing_else(name, marked):
    text = unmarked(marked)
    for found in reversed(Rules().ban(detect=[name]).violations(text)):
        text = f"{text[: found.start]}⟦{found.text}⟧{text[found.end :]}"
    assert text == marked


def streamed(matcher, pieces):
    """Returns the spans that a checker reports, none of which it may have let go of before."""
    checker = Checker({"answer": matcher}, may_lag=False)
    spans = set()
    released = 0
    for piece in [*pieces, ""]:
        for match in checker.consume(piece.encode(), is_last=not piece).matches:
            assert match.start >= released or (match.start, match.end) in spans, checker.text
            spans.add((match.start, match.end))
        released = max(released, checker.last.hold)
    return sorted(spans)


def mixed_text(name, chance):
    """Returns shreds of the texts, glued together anyhow."""
    shreds = []
    for _ in range(chance.randint(1, 5)):
        text = unmarked(
            chance.choice(TEXTS[name if chance.random() < 0.8 else chance.choice([*TEXTS])])
        )
        start = chance.randrange(len(text))
        shreds += [text[start : start + chance.randint(1, 70)], chance.choice(["", "", " ", "\n"])]
    return "".join(shreds)


def cut_at_random(text, chance):
    cuts = sorted({0, len(text), *(chance.randrange(len(text)) for _ in range(len(text) // 3))})
    return [text[start:end] for start, end in pairwise(cuts)]


@pytest.mark.parametrize("name", TEXTS)
def test_a_stream_cut_anywhere_gives_what_the_whole_text_gives(name):
    rules = Rules().replace("[x]", detect=[name])
    matcher = matcher_for(rules_of(rules))
    chance = random.Random(name)
    texts = [*map(unmarked, TEXTS[name]), *(mixed_text(name, chance) for _ in range(ROUNDS))]
    for text in texts:
        whole = [(found.start, found.end) for found in rules.violations(text)]
        assert streamed(matcher, text) == whole, text
        assert streamed(matcher, cut_at_random(text, chance)) == whole, text


@pytest.mark.parametrize("name", TEXTS)
def test_a_scan_may_begin_wherever_another_rule_holds(name):
    matcher = matcher_for(rules_of(Rules().ban(detect=[name])))
    for text in map(unmarked, TEXTS[name]):
        whole = [(match.start, match.end) for match in matcher.scan(text).matches]
        for start in range(len(text)):
            found = [(match.start, match.end) for match in matcher.scan(text, start).matches]
            assert found == [span for span in whole if span[0] >= start], (text, start)


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("We think that ", ""),
        ("We think that", "that"),
        ("In 2026 we ", ""),
        ("Ring +44 20 ", "+44 20 "),
        ("这是一个很长的句子", ""),
        ("Ask ada.quill@", "ada.quill@"),
        ("It begins -----BEGIN PRIVATE KEY----- and then goes ", ""),
    ],
)
def test_holds_only_what_could_still_become_a_value(text, held):
    names = [name for name in RECOGNIZERS if name != "quotation"]
    matcher = matcher_for(rules_of(Rules().ban(detect=names)))
    assert text[matcher.scan(text).hold :] == held


def test_a_value_inside_another_is_reported_once():
    rules = Rules().ban(detect=["number", "phone", "iban"])
    found = rules.violations("DE89 3704 0044 0532 0130 00")
    assert [violation.entry for violation in found] == ["iban"]
