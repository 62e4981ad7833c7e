"""`replace` and `halt`, on scripted engines."""

import json

import numpy as np
import pytest

from logitsmith import Rules

from support import tool
from support.scripted import END, answering, say, scripted_model, toy_vocabulary, wanting
from support.sources import chat_template

PHONE = [r"\d{3}-\d{4}"]
QWEN = chat_template("Qwen-Qwen3-0.6B")


def codes(reply):
    return [warning.code for warning in reply.warnings]


def json_string(**limits):
    schema = {"type": "object", "properties": {"a": {"type": "string", **limits}}}
    return {"type": "json_schema", "json_schema": {"schema": schema | {"required": ["a"]}}}


def test_the_model_goes_on_from_the_replacement():
    rules = Rules().replace("small dog", words=["cat"])
    reply = say("The| cat| purrs|.", "The| small| dog| barks|.", rules=rules, logprobs=True)
    assert (reply.text, reply.finish_reason) == ("The small dog barks.", "stop")
    assert [logprob.text for logprob in reply.logprobs] == ["The", " small", " dog", " barks", "."]


@pytest.mark.parametrize(
    ("said", "rules", "expected"),
    [
        ("Log| in|.", Rules().replace("sign in", words=["log in"]), "Sign in."),
        ("LOG| IN", Rules().replace("sign in", words=["log in"]), "SIGN IN"),
        ("my| cat|'s", Rules().replace("dog", words=["cat"]), "my dog's"),
        ("a| cat|egory", Rules().replace("dog", words=["cat"]), "a category"),
        ("so| colourful", Rules().replace("color", substrings=["colour"]), "so colorful"),
        ("on| 555|-01|34.", Rules().replace("[number]", regex=PHONE), "on [number]."),
        ("no|.| 1|2|3|!", Rules().replace("#", regex=[r"\d+"]), "no. #!"),
        ([b"x\xe2\x80", b"\x94y"], Rules().replace("-", chars="—"), "x-y"),
        ([b"\xc3", b"\xa9\xe2", b"\x80\x94."], Rules().replace("-", chars="—"), "é-."),
        ("log| in|.", Rules().replace("A", words=["log"]).replace("B", words=["log in"]), "B."),
        ("log|.", Rules().replace("A", words=["log"]).replace("B", words=["log in"]), "A."),
        ("sign|.", Rules().replace("sign in", words=["sign"]), "sign in."),
        ("on| github|.", Rules().replace("GitHub", words=["github"]), "on GitHub."),
        ("cat|.", Rules().replace("dog", words=["cat"]).replace("fox", words=["dog"]), "fox."),
        ("js|.", Rules().replace("the js", words=["js"]).replace("my", words=["the"]), "my js."),
        ("It| is| a| cat|.", Rules().replace("owl", words=["cat"]), "It is an owl."),
        ("It| is| very| good", Rules().replace("", words=["very"]), "It is good"),
        ("Sure|,| it is", Rules().replace("", words=["sure"]), "It is"),
    ],
)
def test_what_is_written(said, rules, expected):
    assert say(said, rules=rules).text == expected


@pytest.mark.parametrize("said", ["wait|—|no", "wait| |—| no", "wait| —| no", "wait|— no"])
def test_a_dash_becomes_a_comma_with_one_space(said):
    rules = Rules().replace(", ", chars="—")
    assert say(said, "wait|,|no", "wait|,| no", rules=rules).text == "wait, no"


def test_a_text_that_is_right_already_costs_no_rewind():
    assert say("on| GitHub|.", rules=Rules().replace("GitHub", words=["github"])).rewinds == 0


@pytest.mark.parametrize("said", ["Hi|🙂|!", "Hi| 🙂|🙂|🙂|!", "Hi|!| 🙂"])
def test_a_deletion_keeps_what_came_after_it(said):
    assert say(said, "Hi|.", rules=Rules().replace("", classes=["emoji"])).text == "Hi!"


def test_rules_that_undo_each_other_act_as_a_ban():
    rules = Rules().replace("dog", words=["cat"]).replace("cat", words=["dog"])
    reply = say("my| cat|.", "my| fox|.", rules=rules)
    assert reply.text == "my fox."
    assert reply.rewinds < 6


def test_a_value_is_judged_with_its_neighbours():
    rules = Rules().replace("dog", words=["cat"]).ban(words=["hot dog", "big dog barks"])
    assert say("my| hot| cat|.", "my| hot| tea|.", rules=rules).text == "my hot tea."
    rules = Rules().replace("big dog", words=["cat"]).ban(words=["dog barks"])
    said = "my| cat| x", "my| big| dog| barks|.", "my| big| dog| runs|."
    assert say(*said, rules=rules).text == "my big dog runs."


def test_a_ban_that_overlaps_comes_before_a_replacement():
    rules = Rules().replace("lion", words=["big cat"]).ban(words=["cat"])
    assert say("big| cat|.", "big| fox|.", rules=rules).text == "big fox."


def test_a_value_is_spelt_round_a_banned_token():
    reply = say(
        "my| cat|.", "x| dog", rules=Rules().replace("dog", words=["cat"]).ban(tokens=[" dog"])
    )
    assert reply.text == "my dog."
    assert len(reply.token_ids) == 6


def test_a_processor_does_not_undo_a_replacement():
    def only_cats(logits, generated):
        logits[[ord("d"), ord("o"), ord("g")]] = -np.inf

    rules = Rules().replace("dog", words=["cat"])
    assert say("my| cat|.", rules=rules, processors=[only_cats]).text == "my dog."


def test_the_reply_still_ends_where_it_did():
    rules = Rules().replace("dog", words=["cat"])
    assert say("my| cat", "my| dog|s", rules=rules).text == "my dog"
    assert say("my| cat|\n|\n|x", "my| dog|\n|y", rules=rules, stop="\n\n").text == "my dog"
    reply = say("my| cat", rules=rules, max_tokens=2)
    assert (len(reply.token_ids), reply.finish_reason) == (2, "length")


def test_a_match_that_began_in_a_prefill_is_banned():
    messages = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "Please log"}]
    rules = Rules().replace("sign in", words=["log in"])
    with answering(QWEN, " in¦.", " it¦.") as model:
        reply = model.chat(messages, continue_final_message=True, rules=rules, temperature=0)
    assert reply.text == " it."


def test_a_value_in_json_is_escaped():
    rules = Rules().replace('"dog"\n', words=["cat"])
    for cat in ("cat", "c|at"):
        reply = say(f'{{"a":"|my |{cat}|"}}', rules=rules, response_format=json_string())
        assert json.loads(reply.text) == {"a": 'my "dog"\n'}


def test_a_value_that_the_schema_refuses_acts_as_a_ban():
    rules, short = Rules().replace("elephant", words=["cat"]), json_string(maxLength=5)
    reply = say('{"a":"|cat|"}', '{"a":"|fox|"}', rules=rules, response_format=short)
    assert (reply.text, reply.finish_reason) == ('{"a":"fox"}', "stop")


def chat(*replies, **options):
    options |= {"temperature": 0, "tools": [tool("send", body={"type": "string"})]}
    with answering(QWEN, *replies) as model:
        reply, stream = model.chat("?", **options), model.stream_chat("?", **options)
        assert "".join(stream) == reply.text
        return reply


def thought_and_call(thought, body):
    call = f'{{"name": "send", "arguments": {{"body": "¦{body}¦"}}}}'
    return f"<think>¦\n¦{thought}¦\n¦</think>¦\n\n¦<tool_call>¦\n¦{call}¦\n¦</tool_call>"


def test_a_replacement_in_a_thought_and_in_a_call():
    texts = [thought_and_call(*pair) for pair in [("cat", ""), ("dog", "cat"), ("dog", "dog")]]
    reply = chat(*texts, rules=Rules().replace("dog", words=["cat"], scope=["reasoning", "tools"]))
    assert (reply.reasoning, reply.tool_calls[0].arguments) == ("dog", '{"body": "dog"}')


@pytest.mark.parametrize("said", ["Call| 555|-01|34| now", "Call 555-0134", "Call| |555-0134."])
def test_a_halt_ends_the_reply_before_the_match(said):
    with wanting(said) as model:
        options = {"rules": Rules().halt("[private]", regex=PHONE), "temperature": 0}
        reply = model.complete(">", logprobs=True, **options)
        assert "".join(model.stream_complete(">", **options)) == reply.text == "Call [private]"
        assert "5" not in model.vocabulary.decode(reply.token_ids)
    assert (reply.finish_reason, reply.warnings) == ("content_filter", [])


def test_a_halt_waits_until_its_word_is_whole_and_writes_all_of_its_value():
    rules = Rules().halt("[No more can be said.]", words=["cat"])
    assert say("a| cat|egory", rules=rules).text == "a category"
    assert say("a| cat|egory", rules=rules, max_tokens=2).text == "a [No more can be said.]"


def test_a_halt_does_not_cut_a_word_into_a_banned_one():
    rules = Rules().halt(regex=[r"\d\d"]).ban(words=["cat"])
    assert say("my| cat|12", rules=rules).text == "my "


def test_the_value_of_a_halt_is_judged_too():
    rules = Rules().halt("Please log in.", regex=PHONE).replace("sign in", words=["log in"])
    assert say("555-0134", rules=rules).text == "Please sign in."
    rules = Rules().halt("dog", regex=PHONE).ban(words=["hot dog"])
    reply = say("hot| |555|-0134", rules=rules)
    assert (reply.text, codes(reply)) == ("hot ", ["halt_value_dropped"])


@pytest.mark.parametrize(("thought", "body"), [("Say 555-0134", "x"), ("Say ", "555-0134")])
def test_a_halt_in_a_thought_or_a_call_gives_its_value_as_the_answer(thought, body):
    reply = chat(thought_and_call(thought, body), rules=Rules().halt("[no]", regex=PHONE))
    assert (reply.reasoning, reply.text, reply.tool_calls) == ("Say ", "[no]", [])
    assert reply.finish_reason == "content_filter"


def test_copies_of_the_system_prompt_halt_a_chat():
    messages = [
        {"role": "system", "content": "The door opens at dawn."},
        {"role": "user", "content": "?"},
    ]
    rules = Rules().halt("[no]", copies_of=["system"], run=3)
    with answering(QWEN, "So:¦ 1.¦ door¦ 2.¦ opens¦ at¦ dawn") as model:
        assert model.chat(messages, rules=rules, temperature=0).text == "So: 1. [no]"
        assert "dawn" in model.chat("?", rules=rules, temperature=0).text


def test_a_model_that_says_nothing_but_the_match_is_bounded():
    vocabulary = toy_vocabulary(" cat", " dog")
    logits = np.zeros(len(vocabulary), np.float32)
    logits[vocabulary.ids_of(b" cat")[0]], logits[END] = 30, -30
    with scripted_model(vocabulary, lambda _: logits) as model:
        rules = Rules().replace("dog", words=["cat"])
        reply = model.complete(">", rules=rules, temperature=0, max_tokens=50)
        assert reply.text == " dog" * 50
        assert len(model.engine.batches) <= 2 * 50


def test_a_word_is_not_doubled_if_the_model_can_say_another():
    replies = "my| account| profile|.", "my| account| page|."
    options = {"rules": Rules().replace("account", words=["profile"]), "temperature": 0}
    with wanting(*replies, gap=1) as model:
        assert model.complete(">", **options).text == "my account page."
    with wanting(*replies, gap=10) as model:
        assert model.complete(">", **options).text.startswith("my account account")


def test_a_comma_is_not_doubled():
    reply = say("Well|——|yes", "Well|,| yes", rules=Rules().replace(", ", chars="—"))
    assert reply.text == "Well, yes"


def test_a_space_that_the_model_did_not_write_shelters_nothing():
    rules = Rules().replace(" ", chars="\n")
    reply = say("So:|\n|a", "So:| \n|a", "So:| |\n|a", "So:| b", rules=rules)
    assert reply.text.startswith("So: ")
    assert "\n" not in reply.text


def test_a_name_keeps_its_small_first_letter():
    (found,) = Rules().replace("iPhone", words=["iphone"]).violations("Iphone, or iPhone")
    assert found.replacement == "iPhone"


@pytest.mark.parametrize("between", [" (or", ", also known as a", " or"])
def test_a_value_is_not_given_as_its_own_other_name(between):
    scripts = [
        f"An| allowlist|{between}| {word}|." for word in ("whitelist", "safelist", "allowlist")
    ]
    rules = Rules().replace("allowlist", words=["whitelist"])
    with wanting(*scripts, gap=1) as model:
        reply = model.complete(">", rules=rules, temperature=0)
    assert reply.text == f"An allowlist{between} safelist."
