import json
import math

import pytest

from logitsmith import RequestError, Rules, Vocabulary

from support import END, GPT2, NO, PARIS, YES
from support.sources import real_vocabulary


def export(vocabulary, rules, target, **options):
    made = rules.compile(Vocabulary(vocabulary)).export(target, allow_loss=True, **options)
    assert json.loads(json.dumps(made.fields, allow_nan=False)) == made.fields
    return made.fields, [(loss["rule"], loss["code"]) for loss in made.losses]


def test_each_target_has_its_shape(smol):
    compiled = Rules().ban(ids=[9]).add(2, ids=[7, 9]).add(-5, ids=[8, 7]).compile(Vocabulary(smol))
    assert repr(compiled.export("openai").fields) == "{'logit_bias': {'7': -3, '8': -5, '9': -100}}"
    assert compiled.export("vllm").fields == {"logit_bias": {"7": -3.0, "8": -5.0, "9": -100.0}}
    assert compiled.export("llama.cpp").fields == {"logit_bias": [[7, -3.0], [8, -5.0], [9, False]]}


def test_openai_rounds_away_from_zero_and_says_so(smol):
    rules = Rules().add(0.1, ids=[1]).add(-2.5, ids=[2]).scale(math.e**3, ids=[3])
    fields, losses = export(smol, rules, "openai")
    assert fields == {"logit_bias": {"1": 1, "2": -3, "3": 3}}
    assert losses == [(0, "rounded"), (1, "rounded")]
    assert export(smol, rules, "vllm") == ({"logit_bias": {"1": 0.1, "2": -2.5, "3": 3}}, [])


def test_a_sum_beyond_100_is_clamped_only_where_it_must_be(smol):
    rules = Rules().add(80, ids=[1]).add(80, ids=[1])
    assert export(smol, rules, "vllm") == (
        {"logit_bias": {"1": 100}},
        [(0, "clamped"), (1, "clamped")],
    )
    assert export(smol, rules, "llama.cpp") == ({"logit_bias": [[1, 160]]}, [])


def test_a_loss_raises_unless_allowed(smol):
    with pytest.raises(RequestError, match=r"Rule 1: .*'Paris'.*allow_loss=True"):
        Rules().ban(ids=[1]).ban(words=["Paris"]).compile(Vocabulary(smol)).export("llama.cpp")


def test_a_phrase_exports_whole_tokens_and_never_a_piece(smol):
    rules = Rules().ban(words=["paris", "a testament to", "Rumpelstiltskin"], regex=["a+b"])
    fields, losses = export(smol, rules.set(1, ids=[5]).add(2, words=["delve"]), "llama.cpp")
    biases = {smol[token].text: value for token, value in fields["logit_bias"]}
    assert biases == {" Paris": False, "Paris": False, " delve": 2}
    assert losses == [(0, "regex"), (0, "several_tokens"), (1, "set"), (2, "several_tokens")]


def test_characters_export_as_the_tokens_that_hold_them(smol):
    fields, losses = export(smol, Rules().ban(chars="—").ban(chars="@"), "llama.cpp")
    assert {i for i, _ in fields["logit_bias"]} == {t.id for t in smol if {"—", "@"} & {*t.text}}
    assert losses == [(0, "characters_as_bytes")]


def test_only_ascii_is_exact_where_there_is_no_cap(smol):
    fields, losses = export(smol, Rules().only(classes=["ascii"]), "llama.cpp")
    assert {i for i, _ in fields["logit_bias"]} == {t.id for t in smol if not t.bytes.isascii()}
    assert losses == []


def test_an_allow_list(smol):
    rules = Rules().only(tokens=[" Yes"], ids=[NO, YES]).add(-2, ids=[NO]).ban(tokens=[" Yes"])
    fields, losses = export(smol, rules, "vllm")
    assert (fields, losses) == (
        {"allowed_token_ids": [END, NO, YES], "logit_bias": {str(NO): -2}},
        [],
    )
    fields, losses = export(smol, rules, "openai")
    assert (fields, losses) == ({"logit_bias": {str(NO): 98, str(YES): 100}}, [(0, "only_as_bias")])
    assert len(export(smol, rules, "llama.cpp")[0]["logit_bias"]) == len(smol) - 2


@pytest.mark.parametrize(("target", "cap"), [("openai", 300), ("vllm", 1024)])
def test_the_cap_keeps_the_commonest_tokens(smol, target, cap):
    rules = Rules().ban(ids=[100]).ban(ids=range(200, 200 + cap))
    with pytest.raises(RequestError, match="max_entries"):
        rules.compile(Vocabulary(smol)).export(target)
    fields, losses = export(smol, rules, target)
    assert list(map(int, fields["logit_bias"])) == [100, *range(200, 199 + cap)]
    assert losses == [(1, "too_many_entries")]
    assert export(smol, rules, target, max_entries=cap + 1)[1] == []


def test_vllm_gets_bad_words_within_its_limits(smol):
    fields, _ = export(smol, Rules().ban(words=["tokyo"]).scale(0.5, words=["cat"]), "vllm")
    assert fields["bad_words"] == ["tokyo", "Tokyo"]
    for count, length in ((500, 1), (20, 40)):
        rules = Rules().ban(words=[f"{n} {'x y ' * length}z" for n in range(count)])
        fields, losses = export(smol, rules, "vllm")
        sequences = [smol.encode(lead + w) for w in fields["bad_words"] for lead in ("", " ")]
        assert 0 < len(sequences) <= 128
        assert sum(map(len, sequences)) <= 1024
        assert (0, "too_many_entries") in losses


def test_an_export_loads_again(smol, tmp_path):
    rules = Rules().ban(ids=[PARIS]).add(2.5, ids=[YES])
    for target in ("llama.cpp", "vllm"):
        (tmp_path / target).write_text(
            json.dumps(rules.compile(Vocabulary(smol)).export(target).fields)
        )
        assert Rules.load(tmp_path / target) == rules


def test_the_openai_export_has_the_clients_types():
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase
    from pydantic import TypeAdapter
    from typing_extensions import get_type_hints

    fields, _ = export(
        real_vocabulary(GPT2), Rules().ban(chars="—").add(2.5, words=["yes"]), "openai"
    )
    wanted = TypeAdapter(get_type_hints(CompletionCreateParamsBase)["logit_bias"])
    assert wanted.validate_python(fields["logit_bias"], strict=True) == fields["logit_bias"]
    assert set(fields["logit_bias"].values()) == {-100, 3}


def test_bad_arguments(smol):
    compiled = Rules().compile(Vocabulary(smol))
    with pytest.raises(RequestError, match=r"Did you mean 'llama\.cpp'"):
        compiled.export("llama_cpp")
    with pytest.raises(RequestError, match="No token is left"):
        Rules().only(ids=[99]).ban(ids=[99]).compile(Vocabulary(smol)).export(
            "vllm", allow_loss=True
        )
    with pytest.raises(RequestError, match="max_entries"):
        compiled.export("openai", max_entries=0)


@pytest.mark.parametrize("scope", [None, ["prose"]])
def test_a_rule_for_prose_covers_the_whole_reply_and_says_so(smol, scope, caplog):
    whole = Rules().add(-2, words=["Paris"], scope=["reasoning", "answer", "tools"])
    expected = export(smol, whole, "vllm")
    assert not caplog.text
    assert export(smol, Rules().add(-2, words=["Paris"], scope=scope), "vllm") == expected
    assert "An export cannot tell prose from code" in caplog.text
