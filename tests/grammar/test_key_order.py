"""Required keys keep the schema's order, and an optional one may come at any place."""

import json
import random

import jsonschema
import numpy as np
import pytest

from logitsmith.grammar.grammar import compile_grammar

from support import schema
from support.contract import Models
from support.scripted import toy_vocabulary

VOCABULARY = toy_vocabulary()
NUMBER = {"type": "integer", "minimum": 0, "maximum": 9}


def shape(keys, required, **more):
    properties = dict.fromkeys(keys, NUMBER) | more.pop("properties", {})
    return {"type": "object", "properties": properties, "required": [*required], **more}


def takes(definition, value, **style):
    grammar = compile_grammar(schema(definition), "", VOCABULARY)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, **style)
    return bool(grammar.allowed([], head=text.encode())[VOCABULARY.ends].any())


def in_order(keys):
    return "{" + ", ".join(f'"{key}": 1' for key in keys) + "}"


@pytest.mark.parametrize(
    ("keys", "is_taken"),
    [
        *((keys, True) for keys in ("bd", "abcd", "bda", "cbad", "bdca", "bdxa")),
        *((keys, False) for keys in ("", "b", "db", "acd", "abad", "bdd", "xbd", "bdaa")),
    ],
)
def test_the_order_of_keys(keys, is_taken):
    assert takes(shape("abcd", "db"), in_order(keys)) == is_taken


def test_an_undeclared_key_fits_its_schema_and_spells_no_declared_one():
    open_to_text = shape("ab", "", additionalProperties={"type": "string"})
    assert takes(open_to_text, '{"x": "y", "b": 1, "a": 1}')
    assert takes(open_to_text, {'x"': "y"})
    assert not takes(open_to_text, '{"x": 1}')
    assert not takes(open_to_text, '{"a": "y"}')
    assert not takes(open_to_text, r'{"\u0061": "y"}')
    assert not takes(shape("ab", "", additionalProperties=False), '{"x": 1}')


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"separators": (",", ":")}])
def test_it_holds_through_arrays_unions_and_references(style):
    children = {"type": ["array", "null"], "items": {"$ref": "#"}, "maxItems": 2}
    either = {"anyOf": [{"$ref": "#/$defs/leaf"}, {"type": "string"}]}
    tree = shape("a", ['é"'], properties={"kids": children, 'é"': either})
    tree["$defs"] = {"leaf": shape("xy", "y")}
    leaf = {'é"': {"y": 1, "x": 2}, "kids": None, "a": 3}
    assert takes(tree, {'é"': "text", "kids": [leaf, leaf]}, **style)
    assert not takes(tree, {'é"': "text", "kids": [leaf] * 3}, **style)
    assert not takes(tree, {'é"': {"x": 2}}, **style)


def test_it_holds_in_a_mapping_and_beside_a_keyword_that_limits_nothing():
    item = shape("ab", "b", **{"x-order": 1})
    assert takes({"type": "object", "additionalProperties": item}, {"any": {"b": 1, "a": 2}})
    assert not takes(item | {"allOf": [{"required": ["a"]}]}, {"b": 2})


LATE = shape("ab", "b")


@pytest.mark.parametrize(
    ("definition", "taken", "refused"),
    [
        ({"allOf": [shape("a", ""), shape("b", "b")]}, "ba", "a"),
        ({"allOf": [LATE, shape("b", "", additionalProperties=False)]}, "b", "ba"),
        ({"$ref": "#/$defs/x", "$defs": {"x": LATE}, "required": ["b"]}, "ba", "a"),
        (shape("abc", "", anyOf=[{"required": ["b"]}, {"required": ["c"]}]), "ca", "a"),
        (shape("ab", "bx"), "bxa", "ba"),
        (shape("abc", "c", maxProperties=2), "ca", "cab"),
        (shape("abc", "c", maxProperties=2), "bc", "abc"),
        (shape("abc", "", minProperties=2, additionalProperties=False), "ca", "c"),
        (LATE | {"patternProperties": {"^x$|^y$": NUMBER, "z": False}}, "byaw", "bz"),
        (LATE | {"patternProperties": {"^x": NUMBER}, "additionalProperties": False}, "bxa", "by"),
        (LATE | {"patternProperties": {"^[ax]": {"type": "integer"}}}, "bxa", "baa"),
        (shape(map(chr, range(0x100, 0x200)), "ĉ"), "ǿĉĀ", "ĉĀĀ"),
    ],
)
def test_it_holds_beside_every_other_keyword(definition, taken, refused):
    assert takes(definition, in_order(taken))
    assert not takes(definition, in_order(refused))


@pytest.mark.parametrize("names", [("prefixItems", "items"), ("items", "additionalItems")])
def test_it_holds_in_a_tuple(names):
    pair = {"type": "array", names[0]: [NUMBER, LATE], names[1]: False, "minItems": 1}
    assert takes(pair, [1, {"b": 1, "a": 2}])
    assert takes(pair, [1])
    assert not any(takes(pair, wrong) for wrong in ([], [{"b": 1}], [1, {"b": 1}, 1]))


def test_a_schema_past_the_limit_says_that_its_keys_keep_their_places():
    def warnings(count):
        definition = shape(map(str, range(count)), "")
        return [n.code for n in compile_grammar(schema(definition), "", VOCABULARY).schema.notices]

    assert (warnings(500), warnings(501)) == ([], ["key_order_fixed"])
    assert takes(shape(map(str, range(500)), ""), in_order(["499", "0", "250"]))


def random_schema(rng, depth=0):
    kind = rng.choice(["object"] * 3 + ["array", "union", "leaf"] if depth < 3 else ["leaf"])
    if kind == "leaf":
        return rng.choice([NUMBER, {"type": "boolean"}, {"enum": ["x", None]}, {"const": 1.5}])
    if kind == "union":
        return {"anyOf": [random_schema(rng, depth + 1) for _ in range(2)]}
    if kind == "array":
        bounds = {"minItems": rng.randint(0, 1), "maxItems": rng.randint(1, 2)}
        return {"type": "array", "items": random_schema(rng, depth + 1), **bounds}
    properties = {
        key: random_schema(rng, depth + 1) for key in rng.sample("abc", rng.randint(1, 3))
    }
    required = [key for key in properties if rng.random() < 0.5]
    whole = shape("", required, properties=properties, additionalProperties=False)
    limits = [
        {"maxProperties": max(len(required), 1)},
        {"minProperties": len(properties)},
        {"allOf": [{"required": [rng.choice([*properties])]}]},
        {"anyOf": [{"required": [key]} for key in properties]},
        {"patternProperties": {"^[xy]$": NUMBER}, "maxProperties": 4},
    ]
    return whole | rng.choice([{}, *limits])


@pytest.mark.parametrize("seed", range(80))
def test_any_walk_through_the_grammar_ends_in_a_valid_answer(seed):
    rng = random.Random(seed)
    definition = random_schema(rng)
    grammar = compile_grammar(schema(definition), "", VOCABULARY)
    assert not grammar.schema.notices
    tokens = []
    while not (allowed := grammar.allowed(tokens))[VOCABULARY.ends].any():
        choices = np.flatnonzero(allowed).tolist()
        solid = [token for token in choices if VOCABULARY.pieces[token].strip()]
        tokens.append(rng.choice(solid if solid and rng.random() < 0.8 else choices))
    jsonschema.validate(json.loads(VOCABULARY.decode(tokens)), definition)


@pytest.mark.parametrize("beside", [{}, {"not": {"const": 5}}], ids=["alone", "beside a bad tool"])
def test_a_call_keeps_an_optional_argument_that_comes_late(beside):
    functions = [("f", shape("ab", "b")), ("g", shape("", "", properties={"x": beside}))]
    tools = [{"function": {"name": name, "parameters": given}} for name, given in functions]
    script = '<call>|f |{"|b|":| 1|,| "|a|":| 2|}|</call>'
    with Models() as models, models.wanting([script], "local") as model:
        (call,) = model.chat("?", tools=tools, temperature=0).tool_calls
    assert json.loads(call.arguments) == {"b": 1, "a": 2}


def test_a_real_model_keeps_a_key_that_the_schema_lists_first(model):
    value = {"name": "Oban", "county": "Argyll"}
    texts = dict.fromkeys(("county", "name"), {"type": "string"})  # noqa: RUF024 (never changed)
    definition = shape("", ["name"], properties=texts, additionalProperties=False)
    question = f"Repeat exactly: {json.dumps(value)}"
    reply = model.chat(question, response_format=schema(definition), temperature=0, max_tokens=50)
    assert json.loads(reply.text) == value
