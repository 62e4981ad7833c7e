"""Exact cases, on a model that says what the test wants it to. "|" splits its tokens."""

import math
from functools import partial

import numpy as np
import pytest

from logitsmith import RequestError, Rules
from logitsmith.decoding import rewind
from logitsmith.decoding.rewind import MAX_REDRAWS, MAX_REWINDS
from logitsmith.decoding.sequence import TokenSequence

from support import codes
from support.scripted import END, say, scripted_model, toy_vocabulary, wanting


def ban(**selectors):
    return {"rules": Rules().ban(**selectors)}


CAT = ban(words=["cat"])


@pytest.mark.parametrize(
    ("wanted", "text"),
    [
        ("a| Cat|.", "a dog"),
        ("a| c|a|t|'s", "a dog"),
        ("a| cat", "a dog"),  # the end token is a word edge
        ("a| cat|egory", "a category"),
        ("a| bob|cat", "a bobcat"),
    ],
)
def test_a_word_is_stopped_and_longer_ones_are_not(wanted, text):
    assert say(wanted, "a| dog", **CAT).text == text


def test_max_tokens_and_stop_strings_make_word_edges():
    replies = "a| cat|egory", "a| dog"
    assert say(*replies, max_tokens=2, **CAT).text == "a dog"
    assert say(*replies, stop="ego", **CAT).text == "a dog"
    assert say(*replies, stop="ory", **CAT).text == "a categ"


def test_what_a_stop_string_cuts_off_is_not_judged():
    reply = say("a|. cat", "b", stop=". ", **CAT)
    assert (reply.text, reply.rewinds) == ("a", 0)


def test_text_is_held_until_what_cleared_it_is_safe():
    rules = Rules().ban(words=["cat"], substrings=["egory"])
    assert say("cat|eg|ory", "cat|.", "dog", rules=rules).text == "dog"


def test_only_text_that_could_become_a_match_is_held():
    with wanting("one| two| a| test|ament| of") as model:
        pieces = list(model.stream_complete(">", **ban(words=["a testament to"])))
    assert pieces == ["one", " two", " a testament of"]


def test_after_a_rewind_the_word_cannot_be_glued_on():
    replies = "of| Paris", "of|Paris", "of| Lyon"
    assert say(*replies, **ban(words=["Paris"])).text == "of Lyon"
    assert (
        say("x| Paris", "x| the|Paris|is", "x| the| city", **ban(words=["Paris"])).text
        == "x the city"
    )


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("selector", ["words", "substrings"])
@pytest.mark.parametrize("disguise", [" París", " Par|í|s", " Pari|\u0301|s", " Pà|riś"])
def test_nor_can_it_be_given_accents(exact, selector, disguise):
    rules = ban(exact=exact, **{selector: ["Paris"]})
    assert say("of| Paris|.", f"of|{disguise}|.", "of| Lyon|.", **rules).text == "of Lyon."


def test_elsewhere_an_accent_makes_another_word():
    assert say("un| año", **ban(words=["ano"])).text == "un año"
    replies = "un| ano|.", "un" + "| x" * 12 + "| año"
    assert say(*replies, **ban(words=["ano"])).text.endswith(" año")
    replies = "un| café|.", "un| cafe|."
    assert say(*replies, **ban(words=["café"], exact=True)).text == "un cafe."


def test_a_replacement_across_markup_leaves_no_mark_dangling():
    rules = Rules().replace("proof of", words=["a testament to"])
    assert say("It| is| *|a| testament|*| to|.", rules=rules).text == "It is *proof of*."
    assert say("It| is| a| **|testament| to|**|.", rules=rules).text == "It is **proof of**."


def test_nor_can_the_match_of_a_regex_with_word_edges():
    assert say("of| Paris", "of|Paris", "of| Lyon", **ban(regex=[r"\bP\w+\b"])).text == "of Lyon"


def test_nor_can_a_long_name_be_misspelt_just_then():
    replies = "by| Shakespeare", "by| Shakes|peares", "by|akespeare", "by| Shakes|pear", "by| Kyd"
    assert say(*replies, **ban(words=["Shakespeare"])).text == "by Kyd"
    assert say("by| Shakes|pearean", **ban(words=["Shakespeare"])).text == "by Shakespearean"


@pytest.mark.parametrize("rules", [Rules().ban, partial(Rules().add, -100)])
def test_the_models_spelling_tells_a_name_and_the_entrys_does_not(rules):
    replies = "by| Shakespeare", "by| Shakespeares", "by| Kyd"
    assert say(*replies, rules=rules(words=["shakespeare"])).text == "by Kyd"
    replies = "a| strategy", "a| strateg|ies"
    assert say(*replies, rules=rules(words=["Strategy"])).text == "a strategies"


def test_real_words_near_a_banned_one_stay_sayable():
    replies = "Strategy", "Strateg|ic", "a| strategy"
    assert say(*replies, **ban(words=["strategy"])).text == "Strategic"
    replies = "No.| Additionally", "No.| Addition|al", "No.| additionally"
    assert say(*replies, **ban(words=["additionally"])).text == "No. Additional"
    replies = "in| Australia", "in| Australian| cities"
    assert say(*replies, **ban(words=["Australia"])).text == "in Australian cities"


def test_a_token_is_forbidden_for_that_prefix_only():
    reply = say("a| testament| to", "the| end|,| a| testament", **ban(words=["a testament to"]))
    assert (reply.text, reply.rewinds) == ("the end, a testament", 1)


def test_the_prompt_is_not_judged():
    with wanting("t| sat") as model:
        model.engine.script = lambda tokens, script=model.engine.script: script(tokens[3:])
        reply = model.complete("a ca", echo=True, temperature=0, **ban(words=["cat", "a"]))
    assert reply.text == "a cat sat"


def test_a_rewind_costs_no_step_to_draw_again():
    with wanting("a| cat|.", "a| dog") as model:
        reply = model.complete(">", temperature=0, **CAT)
        assert (len(reply.token_ids), model.engine.tokens_read) == (2, 4)  # > a cat dog


def test_an_engine_that_cannot_crop_replays_the_prefix():
    with wanting("a| b| cat|.", "a| b| dog|!", can_crop=False) as model:
        assert model.complete(">", temperature=0, **CAT).text == "a b dog!"


def test_a_rewind_restores_all_that_has_a_history():
    """Rewinding a word must equal banning its token outright, which never draws it."""
    vocabulary = toy_vocabulary(" cat", " dog", " owl", " fox", " elk")
    cat, *others = range(258, 263)

    def script(tokens):
        logits = np.full(len(vocabulary), -np.inf, np.float32)
        logits[258:] = np.random.default_rng(len(tokens)).normal(size=5)
        logits[cat] += 2 * (len(tokens) % 3 == 0)
        return logits

    history = {"frequency_penalty": 0.4, "repeat_penalty": 1.3, "dry_multiplier": 1}
    options = {"temperature": 0, "max_tokens": 30, "logprobs": 2, "mirostat": 2, **history}
    with scripted_model(vocabulary, script) as model:
        rewound = model.complete(">", **options, **CAT)
        direct = model.complete(">", **options, **ban(ids=[cat]))
    assert rewound.rewinds > 3
    assert set(rewound.token_ids) == set(others)
    assert (rewound.token_ids, rewound.logprobs) == (direct.token_ids, direct.logprobs)


def test_min_tokens_counts_kept_tokens():
    reply = say("a| cat|.", "a| dog", min_tokens=3, max_tokens=9, **CAT)
    assert reply.text.startswith("a dog")
    assert len(reply.token_ids) == 3


def test_a_character_in_bytes_rewinds_to_its_lead_byte():
    dash, quote = [b"a", b"\xe2\x80", b"\x94"], [b"a", b"\xe2\x80", b"\x9c"]
    assert say(dash, "a|,", **ban(chars="—")).text == "a,"
    assert say(quote, "a|,", **ban(chars="—")).text == "a“"


def test_a_bias_against_a_character_in_bytes_rewinds_as_a_soft_phrase_does():
    dash = [b"a", b"\xe2\x80", b"\x94"]
    for bias, text in ((-9, "a—"), (-11, "a,"), (-100, "a,")):
        assert say(dash, "a|,", rules=Rules().add(bias, chars="—")).text == text
    with wanting(dash, "a|,", gap=30) as model:
        replies = model.complete(">", n=1000, seed=1, rules=Rules().scale(0.3, chars="—"))
    assert sum(reply.text == "a—" for reply in replies) / 1000 == pytest.approx(0.3, abs=0.04)
    assert {reply.text for reply in replies} == {"a—", "a,"}


@pytest.mark.parametrize(
    "rules",
    [
        Rules().only(chars="👍 "),
        Rules().only(classes=["Deseret"]).ban(classes=["Common", "Inherited"]),
    ],
)
def test_an_allow_list_of_characters_in_bytes_is_written_whatever_the_model_began(rules):
    reply = say([b"\xf0", b"\x9f", b"\x98", b"\x8a"], rules=rules, max_tokens=4)
    assert len(reply.text) == 1
    assert not rules.violations(reply.text)
    assert reply.rewinds <= 3


@pytest.mark.parametrize(
    ("on_face", "on_emoji", "text"), [(-4, -4, "😀"), (-6, -6, "x"), (12, -12, "😀"), (1, -12, "x")]
)
def test_biases_on_a_character_are_summed_however_it_is_split(on_face, on_emoji, text):
    rules, data = Rules().add(on_face, chars="😀").add(on_emoji, classes=["emoji"]), "😀".encode()
    for split in ([data], [data[:3], data[3:]], [data[:2], data[2:]], [bytes([b]) for b in data]):
        assert say(split, "x", rules=rules).text == text


def test_a_lowered_character_goes_on_rewinding_where_a_phrase_would_not():
    vocabulary = toy_vocabulary(b"\xe2\x80")

    def script(tokens):
        logits = np.full(259, -30, np.float32)
        logits[ord("x")], logits[0x94 if tokens[-1] == 258 else 258] = -2, 0
        return logits

    with scripted_model(vocabulary, script) as model:
        reply = model.complete(">", temperature=0, max_tokens=200, rules=Rules().add(-9, chars="—"))
    assert reply.text.startswith("x" * 199)
    assert not reply.warnings


def test_a_reply_cannot_end_by_itself_inside_a_character():
    assert len(say([b"a", b"\xc3"]).text) == 2


def test_a_cluster_is_banned_as_a_sequence():
    assert say("🇫|🇷", "x", **ban(chars="🇫🇷")).text == "x"
    assert say("🇫|🇮", "x", **ban(chars="🇫🇷")).text == "🇫🇮"
    assert say("caf|e|\u0301", "caf|f", **ban(chars="é")).text == "caff"


def test_an_unfinished_character_at_the_end_is_dropped():
    reply = say([b"a", b"\xf0\x9f", b"\xa6", b"\x8a"], max_tokens=3)
    assert (reply.text, reply.finish_reason) == ("a", "length")


@pytest.mark.parametrize(
    ("pattern", "wanted", "text"),
    [
        (r"not \w+ but", "x| not| this| but| that", "x y"),
        (r"not \w+ but", "x| not| this| one", "x not this one"),
        (r"abcd|bc(?=x)", "x|a|b|c|d", "x y"),  # a later attempt must not hide an earlier one
        (r"(?<=x) a", "x| a", "x y"),
        (r"\d+$", "x|1|2", "x y"),
        (r"\d+$", "x|1|2| z", "x12 z"),
        (r"a(?!b)", "x|a|b", "xab"),
    ],
)
def test_a_regex_streams(pattern, wanted, text):
    assert say(wanted, "x| y", **ban(regex=[pattern])).text == text


@pytest.mark.parametrize("pattern", [r"X(?=.*Y)", r"X.*Y"])
def test_a_match_that_shows_late_is_still_taken_back(pattern):
    filler = "abcdefghi |" * 60
    assert say(f"X|{filler}Y", "x", **ban(regex=[pattern])).text == "x"
    assert say(f"X|{filler}Z", "x", **ban(regex=[pattern])).text.endswith(" Z")


def test_a_long_hold_keeps_few_rows_of_logits(monkeypatch):
    rows = []
    push = TokenSequence.push

    def counting(sequence, proposal):
        push(sequence, proposal)
        rows.append(sum(fork.scores is not None for fork in sequence.forks.values()))

    monkeypatch.setattr(TokenSequence, "push", counting)
    # The second match begins where no row was kept, so the model is run there again.
    begun = "X" + "| a" * 100
    wanted = [f"{begun}| Q{'| b' * 100}| R", f"{begun}| c"]
    assert say(*wanted, **ban(regex=["X.*Y", "Q.*R"])).text == wanted[1].replace("|", "")
    assert 40 < max(rows) < 80


def test_a_slow_pattern_fails_its_request_alone():
    with wanting("|".join(["aaaaaaaa"] * 12) + "|!") as model:
        with pytest.raises(RequestError, match="takes too long"):
            model.complete(">", temperature=0, **ban(regex=[r"(a|aa)+(a|aa)+\1\2b"]))
        assert model.complete(">", temperature=0).text.endswith("a!")


@pytest.mark.parametrize("value", [0.1, 0.5])
def test_a_soft_phrase_stays_about_value_times_as_often(value):
    with wanting("a| soft| glow|.", "a| light", gap=30) as model:
        rules = Rules().scale(value, words=["soft glow"])
        replies = model.complete(">", n=1000, seed=1, rules=rules)
    assert sum("glow" in reply.text for reply in replies) / 1000 == pytest.approx(value, abs=0.04)


@pytest.mark.parametrize(("bias", "text"), [(-9, "a soft glow"), (-11, "a light")])
def test_a_greedy_soft_phrase_stays_if_its_first_token_still_wins(bias, text):
    for rules in (
        Rules().add(bias, words=["soft glow"]),
        Rules().scale(math.exp(bias), words=["soft glow"]),
    ):
        assert say("a| soft| glow", "a| light", rules=rules).text == text


def endless(*words):
    """A model that would say the first word for ever, or failing that the next."""
    vocabulary = toy_vocabulary(*words)
    logits = np.full(len(vocabulary), -np.inf, np.float32)
    logits[[vocabulary.ids_of(word.encode())[0] for word in words]] = -np.arange(len(words))
    return scripted_model(vocabulary, lambda _: logits)


def test_soft_rewinds_have_a_budget(monkeypatch):
    monkeypatch.setattr("logitsmith.decoding.rewind.SPARE_PATIENT_STEPS", 10_000)
    with endless(" the", " a") as model:
        reply = model.complete(
            ">", temperature=0, max_tokens=200, rules=Rules().add(-5, words=["the"])
        )
        assert reply.text == " a" * 200
        assert codes(reply) == ["soft_budget_spent"]
        assert model.engine.tokens_read < 280


def test_past_the_bound_on_one_place_each_draw_is_tested_without_a_step():
    words = [f" w{n}" for n in range(MAX_REWINDS + MAX_REDRAWS + 5)]
    with endless(*words[:50], " ok") as model:
        reply = model.complete(">", temperature=0, max_tokens=2, **ban(words=words))
        assert reply.text == " ok ok"
        assert model.engine.tokens_read <= MAX_REWINDS + 3
    with endless(*words, " ok") as model:
        assert model.complete(">", temperature=0, max_tokens=1, **ban(words=words)).text == " ok"


def test_a_reply_says_whether_the_tries_or_the_tokens_ran_out(monkeypatch):
    monkeypatch.setattr(rewind, "SPARE_REDRAWS", 2)
    words = [f" w{n}" for n in range(MAX_REWINDS + MAX_REDRAWS + 5)]
    for wanted, code in (([*words, " ok"], "too_many_tries"), (words[:30], "no_token_left")):
        with endless(*wanted) as model:
            reply = model.complete(">", temperature=0, **ban(words=words))
            assert (reply.text, reply.finish_reason, codes(reply)) == ("", "content_filter", [code])


def test_tokens_that_begin_with_a_banned_text_take_one_try_together(monkeypatch):
    monkeypatch.setattr(rewind, "SPARE_REDRAWS", 0)
    with endless(*(f" w{n}" for n in range(200)), " ok") as model:
        assert model.complete(">", temperature=0, max_tokens=1, **ban(regex=[" w"])).text == " ok"


def test_a_lone_space_can_be_boosted():
    assert say("a|b", "a| |b", rules=Rules().add(11, substrings=[" "])).text == "a b"


@pytest.mark.parametrize("seed", range(8))
def test_a_soft_match_that_is_kept_changes_nothing_under_xtc(seed):
    options = {"temperature": 0, "seed": seed, "max_tokens": 30, "xtc_probability": 0.5}
    with endless(" the", " a") as model:
        plain = model.complete(">", xtc_threshold=0.01, **options)
        rules = Rules().add(-0.001, words=["the"])
        assert {" the", " a"} <= {f" {word}" for word in plain.text.split()}
        assert model.complete(">", xtc_threshold=0.01, rules=rules, **options).text == plain.text


def test_a_text_that_could_end_nowhere_is_not_held_for_ever():
    lengths = []
    with endless("b a", " .") as model:
        script = model.engine.script

        def measuring(tokens):
            lengths.append(model.vocabulary.decode(tokens).count("b a") * len("b a"))
            return script(tokens)

        model.engine.script = measuring
        reply = model.complete(">", temperature=0, max_tokens=200, **ban(words=["a"]))
    assert 256 <= max(lengths) < 280
    assert (reply.text, reply.finish_reason) == (" ." * 200, "length")


def test_a_dead_end_never_lifts_a_ban():
    with endless("a") as model:
        reply = model.complete(">", **ban(substrings=["aaa"]))
    assert "aaa" not in reply.text
    assert (reply.finish_reason, codes(reply)) == ("content_filter", ["no_token_left"])


@pytest.mark.parametrize(
    "rules",
    [
        Rules().only(tokens=["a"]).only(tokens=["b"]),
        Rules().only(chars="a").ban(classes=["Latin"]),
        Rules().only(tokens=[" cat"]).ban(words=["cat"]),
        Rules().only(tokens=["a", "b"]).ban(substrings=["a", "b"]),
    ],
)
def test_rules_that_leave_nothing_at_the_first_step_are_refused(rules):
    with pytest.raises(RequestError, match="No token is left"):
        say("a| cat", rules=rules)


def test_a_banned_word_that_can_become_another_is_left_for_the_first_step():
    rules = Rules().only(chars="12").ban(words=["1", "2"])
    assert say("1|2", rules=rules).text == "12"
    with pytest.raises(RequestError, match="No token is left"):
        say("1|2", rules=rules, max_tokens=1)


def test_padded_logits_and_control_tokens_are_never_drawn():
    vocabulary = toy_vocabulary()
    logits = np.zeros(300, np.float32)
    logits[257:], logits[97], logits[END] = 90, 60, -50
    with scripted_model(vocabulary, lambda _: logits, width=300) as model:
        assert model.complete(">", max_tokens=3).text == "aaa"
