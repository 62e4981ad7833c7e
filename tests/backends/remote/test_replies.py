"""What each kind of upstream makes of each kind of rule, on a scripted one."""

import gc
import json
import math
from collections import Counter

import pytest

from logitsmith import RequestError, Rules, UpstreamError, Vocabulary
from logitsmith.checking.checker import Checker

from support import CAT, PARIS, codes, schema, tool, user
from support.upstream import connected, saying

CAT_OR_DOG = ("I| saw| a| cat|.| It| ran|.", "I| saw| a| dog|.| It| ran|.")
NO_CAT = {"bad_words": ["cat"], "temperature": 0}
NEITHER = {"continues": None, "is_picky": True}
LLAMA = {"kind": "llamacpp", "continues": "bare", "continues_thought": True}
OLLAMA = {"kind": "ollama", "continues": None, "takes_bias": False}
WITH_ALTERNATIVES = {
    "vllm": {"kind": "vllm"},
    "llama-server": LLAMA,
    "ollama": OLLAMA,
    "a repeated prefill": {"repeats_prefill": True},
    "logprobs only when not streamed": {"logprobs": "whole"},
}


def prefills(fake):
    return [fake._begun(body) for body in fake.bodies]


@pytest.mark.parametrize("kind", WITH_ALTERNATIVES)
def test_a_match_is_replaced_by_an_alternative(kind):
    with connected(*CAT_OR_DOG, **WITH_ALTERNATIVES[kind]) as model:
        stream = model.stream_chat("?", **NO_CAT)
        assert "".join(stream) == "I saw a dog. It ran."
        assert (stream.reply.rewinds, stream.reply.finish_reason) == (1, "stop")
        assert prefills(model.fake)[-1] == "I saw a dog"
        assert stream.reply.upstream_tokens > stream.reply.completion_tokens >= 8
        assert model.complete("[me]", max_tokens=5, **NO_CAT).text == "I saw a dog."
        assert model.chat("?", bad_words=["ca"], temperature=0).rewinds == 0


def test_text_is_sent_while_the_upstream_writes():
    with (
        connected("word| " * 999 + "end", pace=0.01) as model,
        model.stream_chat("?", **NO_CAT) as s,
    ):
        assert next(s) == "word"
        assert model.fake.written < 999


@pytest.mark.parametrize("habits", [{}, LLAMA], ids=["streamed", "fetched"])
def test_an_innocent_text_that_begins_alike_keeps_its_odds(habits):
    def model_of(written):
        odds = {
            "": {"a": 0.9, "the": 0.1},
            "a": {" testament": 0.5, " dog": 0.5},
            "the": {" end": 1},
        }
        return {t: math.log(p) for t, p in odds.get(written, {"": 1}).items()}

    with connected(model=model_of, **habits) as model:
        replies = model.chat("?", bad_words=["a testament"], n=120, seed=1)
    counts = Counter(reply.text for reply in replies)
    assert counts.keys() == {"a dog", "the end"}
    assert counts["a dog"] / 120 == pytest.approx(0.45 / 0.55, abs=0.1)  # forbidding "a" gives 0.45


def test_alternatives_are_streamed_only_once_matches_are_frequent():
    with connected(*CAT_OR_DOG, **LLAMA) as model:
        model.chat("?", **NO_CAT)
        asked = [(body["stream"], "logprobs" in body) for body in model.fake.bodies]
    assert asked == [(True, False), (False, True), (True, True)]


def test_a_word_is_not_glued_to_its_neighbour():
    with connected("of| Paris|.", "of|Paris|.", "of| Lyon|.") as model:
        assert model.chat("?", bad_words=["Paris"], temperature=0).text == "of Lyon."


def test_a_word_is_not_given_accents():
    with connected("of| Paris|.", "of| París|.", "of| Lyon|.") as model:
        assert model.chat("?", bad_words=["Paris"], temperature=0).text == "of Lyon."


def test_special_tokens_among_the_alternatives_are_no_text():
    with connected("Hi| 🦊", "Hi|<|im_start|>", "Hi", "Hi|!") as model:
        model.fake.model = lambda w: {
            "Hi": {" 🦊": 0, "<|im_start|>": -1, "": -2, "!": -3},
            "": {"Hi": 0},
        }.get(w, {"": 0})
        reply = model.chat("?", rules=Rules().ban(classes=["emoji"]), temperature=0)
    assert (reply.text, reply.finish_reason) == ("Hi", "stop")


def test_without_alternatives_it_is_asked_again_and_then_from_further_back():
    scripts = ("I| saw| a| cat|.", "I| saw| the| dog|.| It| ran|.")
    with connected(model=saying(*scripts, gap=0.5), logprobs=None) as model:
        reply = model.chat("?", seed=1, **NO_CAT)
        assert reply.text == "I saw the dog. It ran."
        assert prefills(model.fake)[:4] == ["", "I saw a", "I saw a", "I saw"]
        assert model.fake.bodies[1]["temperature"] > 0
        assert model.fake.bodies[-1]["temperature"] == 0
        assert max(body["temperature"] for body in model.fake.bodies) <= 1


def test_a_model_that_insists_through_redraws_is_told_what_to_avoid():
    with connected(CAT_OR_DOG[0], obeys=saying("I| saw| two| dogs|."), logprobs=None) as model:
        reply = model.chat("Tell me.", bad_words=["cat", "secret"], temperature=1)
        *plain, advised = (body["messages"] for body in model.fake.bodies)
    assert (reply.text, reply.finish_reason) == ("I saw two dogs.", "stop")
    assert [messages[0] for messages in plain] == user("Tell me.") * 3
    assert advised == [
        *user('Tell me.\n\nDo not write any of these, anywhere: "cat".'),
        {"role": "assistant", "content": "I saw"},
    ]


def test_an_upstream_that_cannot_continue_is_told_what_to_avoid():
    with connected(CAT_OR_DOG[0], obeys=saying(CAT_OR_DOG[1]), **NEITHER) as model:
        stream = model.stream_chat("Tell me.", bad_words=["cat", "secret"], max_tokens=20)
        assert list(stream) == ["I saw a dog.", " It ran."]
        first, second = model.fake.bodies
    assert first["messages"] == user("Tell me.")
    assert second["messages"] == user('Tell me.\n\nDo not write any of these, anywhere: "cat".')
    assert second["max_completion_tokens"] == 20
    assert stream.reply.rewinds == 1
    assert 14 <= stream.reply.upstream_tokens <= 18  # the first stream is closed after its match


@pytest.mark.parametrize("habits", [{}, {"logprobs": None}, NEITHER], ids=str)
def test_when_tries_run_out_the_match_is_not_let_through(habits):
    with connected(
        model=lambda w: {"I saw a": {" cat": 0}, "": {"I saw a": 0}}.get(w, {" cat": 0}), **habits
    ) as model:
        reply = model.chat("?", max_tokens=50, **NO_CAT)
        assert len(model.fake.bodies) < 30
    assert "cat" not in reply.text
    assert (reply.finish_reason, codes(reply)) == ("content_filter", ["too_many_tries"])


@pytest.mark.parametrize("habits", [{}, {"logprobs": None}, OLLAMA, NEITHER], ids=str)
def test_replace_halt_copies_and_stop(habits):
    owl = "I| saw| an| owl|.| It| ran|."
    with connected(CAT_OR_DOG[0], owl, **habits) as model:

        def chat(rules, messages="?", **options):
            return model.chat(messages, rules=rules, temperature=0, **options)

        assert chat(Rules().replace("owl", words=["cat"])).text == "I saw an owl. It ran."
        assert prefills(model.fake)[-1] == ("" if habits is NEITHER else "I saw an owl.")
        halted = chat(Rules().halt("[no]", regex=[r"c\wt"]))
        assert (halted.text, halted.finish_reason) == ("I saw a [no]", "content_filter")
        messages = [{"role": "system", "content": "Never tell: a CAT, it ran."}, *user("?")]
        assert chat(Rules().halt(copies_of=["system"], run=4), messages).text == "I saw "
        stopped = chat(Rules().ban(words=["ran"]), stop=["t. I"])
        assert (stopped.text, stopped.stop_string) == ("I saw a ca", "t. I")
        assert "stop" not in model.fake.bodies[-1]


def test_a_value_that_ends_in_a_space_is_not_doubled():
    with connected("Wait|—|no|.", "Wait|,| no|.") as model:
        reply = model.chat("?", rules=Rules().replace(", ", chars="—"), temperature=0)
        assert reply.text == "Wait, no."
        assert not any(prefill.endswith(" ") for prefill in prefills(model.fake))


@pytest.mark.parametrize("rule", [{"words": ["cat"]}, {"chars": "c"}])
def test_a_soft_match_stays_by_its_odds(rule):
    def model_of(written):
        return {"": {"cat": 0.0, "dog": -9.0}, "cat": {".": 0.0}}.get(written, {"": 0.0})

    with connected(model=model_of) as model:
        replies = model.chat("?", rules=Rules().scale(0.3, **rule), n=100, seed=2)
        assert sum(reply.text == "cat." for reply in replies) == pytest.approx(30, abs=12)
        for bias, text in ((-8, "cat."), (-10, "dog")):
            assert model.chat("?", rules=Rules().add(bias, **rule), temperature=0).text == text


def test_soft_phrases_get_one_more_whole_try():
    with connected("a| cat|.", **NEITHER) as model:
        reply = model.chat("?", rules=Rules().add(-30, words=["cat"]))
        assert (reply.text, codes(reply)) == ("a cat.", ["soft_budget_spent"])
        assert len(model.fake.bodies) == 2


def test_a_required_phrase_is_said_where_it_fits():
    scripts = ("We| are| so| very| sorry|.| No| way|.", "We| are| so| very| sorry|.| No| refund|.")
    with connected(*scripts) as model:
        reply = model.chat(
            "?", rules=Rules().require(words=["refund"]), temperature=0, max_tokens=20
        )
    assert (reply.text, codes(reply)) == ("We are so very sorry. No refund.", [])


def test_a_reply_goes_on_past_its_end_and_its_stop_for_a_required_phrase():
    with connected("No|.", "No|.|;", "No|.| A| refund|.|;| Bye|.") as model:
        reply = model.chat("?", rules=Rules().require(words=["refund"]), temperature=0, stop=";")
    assert (reply.text, codes(reply)) == ("No. A refund.", [])


@pytest.mark.parametrize("habits", [{}, {"logprobs": None}])
@pytest.mark.parametrize("most", [5, 50])
def test_a_required_phrase_is_written_in_as_a_last_resort(habits, most):
    with connected("a| b| c| d| e| f| g", **habits) as model:
        reply = model.chat("?", rules=Rules().require(words=["fox"]), max_tokens=most)
    assert reply.text == ("a b c d fox" if most == 5 else "a b c d e f g fox")
    assert codes(reply) == ["requirement_written_in"]


def test_a_required_phrase_is_asked_for_where_nothing_continues():
    with connected("No|.", **NEITHER) as model:
        reply = model.chat("?", rules=Rules().require(words=["refund"]))
        assert 'must contain each of these: "refund"' in str(model.fake.bodies[-1])
    assert (reply.finish_reason, codes(reply)) == ("content_filter", ["requirement_unmet"])


def test_choose_sums_the_ways_to_spell_an_option():
    odds = {"": {"Yes": 0.4, "Y": 0.2, "No": 0.3, "Hm": 0.1}, "Y": {"es": 0.5, "o": 0.5}}
    odds |= {"Yes": {"": 0.8, "!": 0.2}, "No": {"": 1}}
    with connected(model=lambda w: {t: math.log(p) for t, p in odds[w].items()}) as model:
        decision = model.choose("?", ["Yes", "No", "Maybe"])
    assert decision.coverage == pytest.approx(0.7)
    assert decision.probabilities == pytest.approx({"Yes": 4 / 7, "No": 3 / 7, "Maybe": 0})
    assert codes(decision) == ["option_unseen"]
    with connected(**NEITHER) as model, pytest.raises(RequestError, match="choose needs"):
        model.choose("?", ["Yes", "No"])


THOUGHTS = [f"<think>|A| {a}|?|</think>|A| {b}|." for a in ("cat", "dog") for b in ("cat", "dog")]


@pytest.mark.parametrize("habits", [LLAMA, OLLAMA, {"kind": "vllm"}], ids=lambda h: h["kind"])
def test_a_thought_is_rewound_like_an_answer(habits):
    with connected(*THOUGHTS, thinks=True, **habits) as model:
        stream = model.stream_chat("?", **NO_CAT)
        parts = list(stream.parts())
        assert (stream.reply.reasoning, stream.reply.text) == ("A dog?", "A dog.")
        assert [part for part, _ in parts] == sorted((part for part, _ in parts), reverse=True)
        assert stream.reply.reasoning_tokens == 3
        scoped = model.chat("?", scope=["reasoning"], **NO_CAT)
        assert (scoped.reasoning, scoped.text) == ("A dog?", "A cat.")
        closed = model.chat("?", reasoning_budget_tokens=1, **NO_CAT)
        assert (closed.reasoning, codes(closed)) == ("A", ["reasoning_budget_spent"])


def test_a_thinking_models_chat_is_not_cut_at_vllms_default_limit():
    scripts = [script.replace("</think>", " Hm.|" * 20 + "</think>") for script in THOUGHTS]
    with connected(*scripts, kind="vllm", thinks=True) as model:
        reply = model.chat("?", **NO_CAT)
    assert (reply.text, reply.finish_reason) == ("A dog.", "stop")


@pytest.mark.parametrize(("kind", "room"), [("vllm", 196), ("sglang", 132)])
def test_a_completion_without_a_limit_fills_the_context(kind, room):
    def model_of(written):
        if len(written) in (40, room - 1):
            return {"x": 0.0, "y": -3.0}
        return {"y" if written else "A": 0.0}

    options = {"max_tokens": -1, "temperature": 0}
    with connected(model=model_of, kind=kind, context=200) as model:
        ruled = model.complete("[me]", rules=Rules().ban(chars="x"), **options)
        of_ids = model.complete([1, 2, 3, 4], **options)
        with pytest.raises(UpstreamError, match="maximum context length"):
            model.complete("?" * 200, **options)
    assert (ruled.text, ruled.finish_reason, ruled.rewinds) == ("A".ljust(room, "y"), "length", 2)
    assert (len(of_ids.text), of_ids.finish_reason) == (room, "length")


def test_a_redraw_near_the_contexts_end_asks_for_no_more_than_fits():
    beginning = "A|" + "b|" * 57
    with connected(beginning + "x|.", kind="vllm", logprobs=None, context=64) as model:
        reply = model.complete("[me]", rules=Rules().ban(chars="x"), max_tokens=-1, temperature=0)
    assert (reply.finish_reason, codes(reply)) == ("content_filter", ["too_many_tries"])


@pytest.mark.parametrize("crams", [True, False])
def test_a_closed_thought_gets_the_line_breaks_that_a_template_leaves_out(crams):
    spaced = "<think>|\n|Hm|\n|</think>|\n|A| dog|."
    replies = ["<think>|Hm|</think>|A| cat|.", "<think>|Hm|</think>|A| owl|.", spaced]
    with connected(*replies, thinks=True, crams_thought=crams, **LLAMA) as model:
        reply = model.chat("?", tools=[tool("look")], **NO_CAT)
    assert (reply.reasoning, reply.text) == ("Hm", "A dog." if crams else "A owl.")


def test_a_thought_that_cannot_be_continued_is_written_again_whole():
    with connected(THOUGHTS[0], obeys=saying(*THOUGHTS[2:]), thinks=True) as model:
        stream = model.stream_chat("?", **NO_CAT)
        assert next(stream.parts()) == ("reasoning", "A dog?")
        assert "".join(stream) == "A dog."


@pytest.mark.parametrize("habits", [LLAMA, {}, NEITHER], ids=str)
def test_calls_are_judged_by_their_values(habits):
    def calling(value):
        return saying(f'Sure|.|<call>|cat |{{"cat":| "{value}"}}|</call>')

    tools = [tool("cat", cat={"type": "string"})]
    with connected(model=calling(r"c\u0061t"), obeys=calling("dog"), **habits) as model:
        reply = model.chat("?", tools=tools, **NO_CAT)
        assert (reply.text, reply.finish_reason) == ("Sure.", "tool_calls")
        assert [(c.name, c.arguments, c.id) for c in reply.tool_calls] == [
            ("cat", '{"cat": "dog"}', "id0")
        ]
        history = [*user("?"), {"role": "assistant", "tool_calls": reply.tool_calls}]
        history.append({"role": "tool", "tool_call_id": "id0", "content": "1"})
        rules = Rules().replace('"o"', words=["cat"], scope=["tools"])
        replaced = model.chat(history, tools=tools, rules=rules)
        assert json.loads(replaced.tool_calls[0].arguments) == {"cat": '"o"'}
        assert model.fake.bodies[-1]["messages"][1]["tool_calls"][0]["id"] == "id0"
        halted = model.chat("?", tools=tools, rules=Rules().halt(" No.", words=["cat"]))
        assert (halted.text, halted.tool_calls) == ("Sure. No.", [])
        cut = model.chat("?", tools=tools, max_tokens=5, bad_words=["x"])
        assert (cut.tool_calls, codes(cut)) == ([], ["tool_call_cut"])
        model.fake.obeys = None
        failed = model.chat("?", tools=tools, **NO_CAT)
        assert (failed.tool_calls, failed.finish_reason) == ([], "content_filter")


def test_with_tools_llama_server_is_asked_for_alternatives_only_at_a_match():
    with connected(*CAT_OR_DOG, **LLAMA) as model:
        assert model.chat("?", tools=[tool("look")], **NO_CAT).text == "I saw a dog. It ran."
        assert [body["stream"] for body in model.fake.bodies] == [True, False, True]


@pytest.mark.parametrize(
    "bad", [r'{"cat": "c\u0061t"}', '{"cat": cat}', r'{"cat": "c\u0061t', '{"a cat": 1}', "]] cat"]
)
def test_json_is_held_and_judged_as_it_decodes(bad):
    wanted = schema({"type": "object", "properties": {"cat": {"type": "string"}}})
    with connected(bad, obeys=saying('{"cat":| "dog"}'), continues=None) as model:
        stream = model.stream_chat("?", response_format=wanted, **NO_CAT)
        assert list(stream) == ['{"cat": "dog"}']
        assert prefills(model.fake) == ["", ""]
        assert model.fake.bodies[0]["response_format"] == wanted


@pytest.mark.parametrize("habits", [{}, OLLAMA], ids=str)
def test_a_match_that_begins_in_the_clients_prefill_counts(habits):
    begun = [*user("?"), {"role": "assistant", "content": "I saw a ", "prefix": True}]
    with connected(*CAT_OR_DOG, **habits) as model:
        assert model.chat(begun, bad_words=["a cat"], temperature=0).text == "dog. It ran."
    with connected(**NEITHER) as model, pytest.raises(RequestError, match="cannot continue"):
        model.chat(begun)


def test_ollama_is_asked_in_steps_that_are_read_to_their_end():
    text = "|".join(f" {n}" for n in range(150))
    with connected(f"{text}| cat|.|{text}", f"{text}| dog|.|{text}", **OLLAMA) as model:
        reply = model.chat("?", max_tokens=200, top_k=5, dry_multiplier=1, **NO_CAT)
        steps = [body["options"] for body in model.fake.bodies if body["stream"]]
        assert model.fake.closed_early == 0
    assert reply.text == "".join(f"{text}| dog|.|{text}".split("|")[:200])
    assert (reply.finish_reason, reply.completion_tokens) == ("length", 200)
    assert len(steps) > 3
    assert all(step["num_predict"] < 100 and step["top_k"] == 5 for step in steps)
    assert codes(reply) == ["sampler_unused"]


@pytest.mark.parametrize("habits", [LLAMA, NEITHER], ids=["rewinding", "held whole"])
def test_a_finished_reply_is_freed_without_the_garbage_collector(habits):
    def checkers():
        return sum(type(thing) is Checker for thing in gc.get_objects())

    gc.collect()
    gc.disable()  # the server seldom runs it
    try:
        before = checkers()
        with connected(*CAT_OR_DOG, **habits) as model:
            model.chat("?", n=5, **NO_CAT)
        assert checkers() == before
    finally:
        gc.enable()


def test_logprobs_are_those_of_the_kept_tokens():
    with connected(*CAT_OR_DOG) as model:
        reply = model.chat("?", logprobs=2, **NO_CAT)
    assert "".join(score.text for score in reply.logprobs) == reply.text
    dog = reply.logprobs[3]
    assert (dog.text, dog.offset, [rival.text for rival in dog.top]) == (
        " dog",
        7,
        [" cat", " dog"],
    )
    assert dog.logprob == pytest.approx(-3 - math.log(1 + math.exp(-3)))


def test_rules_on_tokens_go_as_a_bias(smol):
    scripts = ("a| Paris|.", "a| cat|.", "a| dog|.")
    with connected(*scripts, vocabulary=Vocabulary(smol)) as model:
        rules = Rules().ban(tokens=[" cat"], words=["Paris"])
        assert model.chat("?", rules=rules, temperature=0).text == "a dog."  # nor is it drawn here
        assert all(body["logit_bias"] == {str(CAT): -100} for body in model.fake.bodies)
        with pytest.raises(RequestError, match=r"rules\[0\]: the upstream cannot enforce all"):
            model.chat("?", rules=[{"action": "set", "value": 1, "ids": [CAT]}])
    with connected(*scripts, **LLAMA) as model:
        model.chat("?", logit_bias={PARIS: -100, CAT: 1.5})
        assert model.fake.bodies[0]["logit_bias"] == [[PARIS, False], [CAT, 1.5]]
        for fields in ({"rules": rules}, {"logit_bias": {"cat": 1}}, {"allowed_token_ids": [5]}):
            with pytest.raises(RequestError, match="--vocab"):
                model.chat("?", **fields)
    with connected(**OLLAMA) as model, pytest.raises(RequestError, match="takes no logit_bias"):
        model.chat("?", logit_bias={CAT: 1})


@pytest.mark.parametrize(
    "fields",
    [{"repeatable": True}, {"processors": [print]}, {"logprobs": 21}, {"logprobs_mode": "rules"}],
    ids=lambda fields: min(fields),
)
def test_what_an_upstream_cannot_do_is_refused(fields):
    with connected() as model, pytest.raises(RequestError, match=min(fields)):
        model.chat("?", **fields)


def test_a_required_call_that_the_upstream_does_not_make_gets_a_warning():
    with connected(*CAT_OR_DOG) as model:
        fields = {"tools": [tool("pet")], **NO_CAT}
        assert codes(model.chat("?", tool_choice="required", **fields)) == ["tool_choice_ignored"]
        assert codes(model.chat("?", **fields)) == []


def test_json_that_is_cut_off_keeps_its_syntax_spared():
    fields = schema({"type": "object", "properties": {"cat": {"type": "string"}}})
    with connected('{"cat": "x y z') as model:
        reply = model.chat("?", rules=Rules().only(chars="xyz "), response_format=fields)
    assert reply.text == '{"cat": "x y z'


@pytest.mark.parametrize("rest", [r"\u0061t x", r'\u0061t" oops'])
def test_an_escape_cannot_finish_a_match_that_a_prefill_began(rest):
    messages = [*user("?"), {"role": "assistant", "content": '{"a": "c', "prefix": True}]
    with connected('{"a": "c|' + rest) as model:
        reply = model.chat(messages, response_format={"type": "json_object"}, **NO_CAT)
    assert (reply.text, reply.finish_reason) == ("", "content_filter")


def test_a_whole_reply_heeds_min_tokens_before_a_stop_string():
    with connected("a|.| b| c| d| e", continues=None) as model:
        assert model.chat("?", stop=".", min_tokens=5, **NO_CAT).text == "a. b c d e"
        assert model.chat("?", stop=".", min_tokens=1, **NO_CAT).text == "a"


def test_a_format_goes_under_the_upstreams_own_name():
    with connected("yes", kind="vllm") as model:
        model.chat("?", grammar='root ::= "yes"', **NO_CAT)
        assert model.fake.bodies[-1]["structured_outputs"] == {"grammar": 'root ::= "yes"'}
    with connected("7", **OLLAMA) as model:
        model.complete("?[me]", response_format=schema({"type": "integer"}), **NO_CAT)
        assert model.fake.bodies[-1]["format"] == {"type": "integer"}


def test_controls_that_a_route_loses_get_warnings():
    with connected(*CAT_OR_DOG, **OLLAMA) as model:
        assert codes(model.chat("?", top_k=3, **NO_CAT)) == []
        reply = model.chat("?", top_k=3, tools=[tool("f")], reasoning_budget_tokens=2, **NO_CAT)
        assert codes(reply)[:2] == ["sampler_unused", "budget_passed_on"]


def test_vllm_gets_a_thoughts_budget_under_its_own_name():
    with connected(kind="vllm") as model:
        model.chat("?", tools=[tool("look")], reasoning_budget_tokens=9, **NO_CAT)
    assert model.fake.bodies[0]["thinking_token_budget"] == 9
    assert "reasoning_budget_tokens" not in model.fake.bodies[0]


def test_an_ollama_whose_raw_text_has_no_markers_is_asked_by_its_chat_route():
    script = "<think>|Hm|.|</think>|A| dog|."
    with connected(script, thinks=True, hides_markers=True, **OLLAMA) as model:
        reply = model.chat("?", **NO_CAT)
    assert (reply.reasoning, reply.text) == ("Hm.", "A dog.")


def test_ollama_keeps_its_context_and_an_earlier_thought():
    said = {"role": "assistant", "content": "Hello.", "reasoning_content": "I greet."}
    messages = [*user("Hi"), said, *user("?")]
    with connected(context=4096, **OLLAMA) as model:
        assert model._backend.context == 4096
        model.chat(messages, **NO_CAT)
    rendering, first, *_ = model.fake.bodies
    assert rendering["messages"][1]["reasoning"] == "I greet."
    assert (first["truncate"], first["shift"]) == (False, False)
