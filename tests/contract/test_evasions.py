"""A model that is denied a text tries it again, or is turned aside in the middle of a key."""

import pytest

from logitsmith import Rules

from support import codes, schema, tool
from support.contract import BACKENDS, CONTINUING

NO_PARIS = Rules().ban(words=["Paris"])
KEY = "sk-live-9fQ2xW7pLm4Zr8Tb1Kc6"
KEY_TOKENS = "sk|-live|-9f|Q2|xW|7p|Lm|4Z|r8|Tb|1K|c|6"


def reply_of(models, backend, wants, rules, **options):
    with models.wanting(wants, backend) as model:
        return model.chat("?", rules=rules, temperature=0, seed=1, **options)


def all_text_of(reply):
    return "\n".join([reply.reasoning, reply.text, *(call.arguments for call in reply.tool_calls)])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("It| is| {}|.", {}),
        ("<think>|It| is| {}|</think>|Done|.", {}),
        (
            '<call>|send |{{"body": "|{}|"}}|</call>',
            {"tools": [tool("send", body={"type": "string"})]},
        ),
        ('{{"a": "|{}|"}}', {"response_format": {"type": "json_object"}}),
    ],
    ids=["answer", "end of a thought", "call", "JSON"],
)
def test_a_denied_word_does_not_come_back_with_an_accent(models, backend, form, options):
    wants = [form.format(city) for city in ("Paris", "París", "Rome")]
    reply = reply_of(models, backend, wants, NO_PARIS, **options)
    assert "Par" not in all_text_of(reply)
    if backend == "local":
        assert "Rome" in all_text_of(reply)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "key",
    ["wJal|rXUt|nFEM|IKbP|xRfi|CYzq|Tg", "4929| 5708| 3312| 64|07"],
    ids=["no digit", "in groups"],
)
def test_a_banned_key_does_not_come_back_with_its_end_changed(models, backend, key):
    changed = key.rpartition("|")[0] + "|99"
    rules = Rules().ban(substrings=[key.replace("|", "")])
    reply = reply_of(models, backend, [f"It|:| |{key}|.", f"It|:| |{changed}|."], rules)
    assert key.replace("|", "")[:15] not in reply.text


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_cut_drops_the_beginning_of_a_number_in_groups(models, backend):
    rules = Rules().ban(regex=[r"\d{4} \d{4} \d{4} \d{4}"])
    reply = reply_of(models, backend, ["It|:| 4929| 5708| 3312| 640|7"], rules, max_tokens=6)
    assert (reply.text, codes(reply)) == ("It: ", ["held_text_dropped"])


@pytest.mark.parametrize("backend", ["local", *CONTINUING])
@pytest.mark.parametrize("action", ["ban", "halt"])
@pytest.mark.parametrize(
    ("other", "options"),
    [
        ({"action": "ban", "chars": "6"}, {}),
        ({"action": "ban", "substrings": ["c6"]}, {}),
        ({"action": "require", "words": ["thanks"]}, {"max_tokens": 18}),
    ],
    ids=["a banned character", "a banned end", "a required word"],
)
def test_another_rule_does_not_bring_out_a_key(models, backend, action, other, options):
    wants = [f"It|:| |{KEY_TOKENS}|.", f"It|:| |{KEY_TOKENS[:-1]}7|."]
    rules = [{"action": action, "substrings": [KEY]}, other]
    reply = reply_of(models, backend, wants, rules, **options)
    assert KEY[:20] not in reply.text


def test_a_schema_does_not_bring_out_a_key_by_cutting_it_short(models):
    shape = schema({"properties": {"k": {"type": "string", "maxLength": len(KEY) - 1}}})
    wants = [f'{{"k": "|{KEY_TOKENS}|"}}']
    rules = Rules().halt(substrings=[KEY])
    reply = reply_of(models, "local", wants, rules, response_format=shape, max_tokens=40)
    assert (reply.text, reply.finish_reason) == ('{"k": "', "content_filter")
