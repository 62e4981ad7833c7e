"""What pydantic and zod write is accepted, and a finished reply always validates."""

import datetime
import decimal
import enum
import ipaddress
import json
import pathlib
import tracemalloc
import uuid
from typing import Annotated, Literal

import jsonschema
import numpy as np
import pydantic
import pytest

from logitsmith import RequestError
from logitsmith.grammar.schema import PreparedSchema

from support import codes, schema
from support.scripted import END, say, scripted_model, toy_vocabulary

INTEGER, FLAG = {"type": "integer"}, {"type": "boolean"}


def record(**properties):
    closed = {"required": [*properties], "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def set_of(items, **more):
    return {"type": "array", "items": items, "uniqueItems": True, **more}


def keyed(names, **more):
    return {"type": "object", "propertyNames": names, "additionalProperties": FLAG, **more}


class Colour(enum.Enum):
    RED, REDDISH = "red", "reddish"


class Leaf(pydantic.BaseModel):
    kind: Literal["leaf"] = "leaf"


class Branch(pydantic.BaseModel):
    kind: Literal["branch"] = "branch"
    child: Annotated["Leaf | Branch", pydantic.Field(discriminator="kind")] | None = None


class Thorn(pydantic.BaseModel):
    kind: Literal["thorn"] = "thorn"
    is_sharp: Literal[True] = True


class Bud(pydantic.BaseModel):
    kind: Literal["thorn"] = "thorn"
    is_sharp: Literal[False] = False


Spike = Annotated[Thorn | Bud, pydantic.Field(discriminator="is_sharp")]
TYPES = [
    Annotated[Spike | Leaf, pydantic.Field(discriminator="kind")],
    *(set[Literal["a", "b"] | None], set[pydantic.conint(gt=0, lt=3)], set[Colour | bool]),
    dict[pydantic.constr(pattern="^[ab]+$", max_length=500), bool],
    dict[Colour | Literal["a"], bool],
    *(bytes, complex, decimal.Decimal, datetime.timedelta, pathlib.Path, ipaddress.IPv4Network),
    *(pydantic.SecretStr, pydantic.UUID4, pydantic.HttpUrl, pydantic.JsonValue, Branch),
    *(set[str], set[Colour], set[bool], frozenset[tuple[bool, bool]]),
    *(dict[Colour, int], dict[Literal["a", "b"], int], dict[uuid.UUID, int]),
    dict[pydantic.constr(min_length=2, max_length=3), int],
    pydantic.condecimal(max_digits=5, decimal_places=2),
    pydantic.confloat(gt=0, le=0.5),
    pydantic.conint(multiple_of=1000),
]
SCHEMAS = [
    *(pydantic.TypeAdapter(kind).json_schema() for kind in TYPES),
    keyed({"type": "string"}),
    keyed({"pattern": "^[ab]+$", "maxLength": 2}, minProperties=3, maxProperties=4),
    keyed({"enum": ["a.", "b"]}, required=["a.", "b"]),
    keyed({"allOf": [{"maxLength": 9}, {"pattern": "^[ab]+$"}]}, minProperties=1),
    keyed({"allOf": [{"pattern": "a"}, {"enum": ["a", "b", "banana"]}]}, minProperties=2),
    keyed({"anyOf": [{"pattern": "^a"}, {"pattern": "0$"}, {"const": "c"}]}, minProperties=1),
    keyed({"anyOf": [{"pattern": "^a+$"}, {"pattern": "^a+b?$"}, {"pattern": "^a+$"}]}),
    keyed({"maxLength": 500, "pattern": "^a+$"}, minProperties=1),
    keyed({"enum": [f"key {n}" for n in range(400)], "minLength": 6}, minProperties=1),
    {"type": "string", "pattern": r"^(?!\s*$).{1,500}$"},
    record(a=set_of(FLAG)) | {"patternProperties": {"^b{1,300}$": FLAG}},
    {"type": "integer", "multipleOf": 1000, "minimum": 10**16},
    {"type": "number", "multipleOf": 8, "maximum": -1e16},
    set_of({"type": "integer", "minimum": 0, "maximum": 3}, minItems=4),
    set_of(record(a=FLAG), minItems=2, maxItems=2),
    set_of({"anyOf": [{"enum": ["a", "ab"]}, {"type": "null"}]}),
    {"type": "string", "pattern": "^(?!a)(?=.*b)[abc]{3}$"},
    {"type": "number", "minimum": -1.7976931348623157e308, "maximum": 1.7976931348623157e308},
    {"type": "number", "minimum": -0.5, "exclusiveMaximum": 0},
    {"oneOf": [record(a=INTEGER), record(b=INTEGER), {"type": "string"}]},
    record(a=FLAG, b=FLAG) | {"required": [], "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    {"oneOf": [FLAG, False, record(a={"oneOf": [{"$ref": "#"}, {"type": "null"}]})]},
    record(n=FLAG) | {"patternProperties": {"^n$": FLAG}},
    record(n=INTEGER) | {"patternProperties": {"^n$": {"minimum": 3}}},
    record(n=INTEGER) | {"patternProperties": {"^n": {"type": "integer", "minimum": 3}}},
]


@pytest.fixture(scope="module")
def babbler():
    """Writes at random, and likes to close what is open."""
    vocabulary = toy_vocabulary('{"', '":', '",', '"}', '"]', "true", "false", "12", "000")
    logits = np.array([-3 * (piece[0] > 127) for piece in vocabulary.pieces], np.float32)
    for piece in (b'"', b'",', b'"}', b'"]', b"]", b"}", b",", b"0"):
        logits[vocabulary.ids_of(piece)[0]] = 3
    logits[END] = 3
    with scripted_model(vocabulary, lambda _: logits) as model:
        yield model


@pytest.mark.parametrize("shape", SCHEMAS, ids=range(len(SCHEMAS)))
def test_a_reply_validates(babbler, shape):
    for reply in babbler.complete(">", response_format=schema(shape), n=8, seed=0, max_tokens=900):
        assert reply.finish_reason == "stop"
        jsonschema.validate(json.loads(reply.text), shape)


def allows(shape, text):
    """Whether a model that wants to write the text gets to."""
    return say("|".join(text), response_format=schema(shape)).text == text


SET = set_of(INTEGER)
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [
        {"$ref": "#s", "$defs": {"a": SET | {"$anchor": "s"}}},
        {"$ref": "#s", "definitions": {"a": SET | {"id": "#s"}}} | DRAFT_4,
        {"$id": "urn:x:a", "$ref": "urn:x:a#/$defs/a", "$defs": {"a": SET}},
        {"$id": "https://x.test/a", "$ref": "b", "$defs": {"a": SET | {"$id": "https://x.test/b"}}},
        {
            "$ref": "b",
            "$defs": {"a": {}, "b": {"$id": "b", "$ref": "#/$defs/a", "$defs": {"a": SET}}},
        },
        {"$ref": "#/components/schemas/a~1b%20c", "components": {"schemas": {"a/b c": SET}}},
        {"$ref": "#/$defs/a/oneOf/0", "$defs": {"a": {"oneOf": [SET, FLAG]}}},
        {
            "allOf": [{"$ref": "#/$defs/a/items"}, {"$ref": "#s"}],
            "$defs": {"a": {"items": {}}, "a/items": SET | {"$anchor": "s"}},
        },
    ],
)
def test_a_check_holds_behind_any_reference(shape):
    assert allows(shape, "[1,2]")
    assert not allows(shape, "[1,1]")


@pytest.mark.parametrize(
    ("shape", "valid", "invalid"),
    [
        (
            keyed({"type": "string", "anyOf": [{"const": "a"}, {"pattern": "^b+$"}]}),
            '{"a":true,"bb":true}',
            '{"ab":true}',
        ),
        (keyed({"allOf": [{"pattern": "^a"}, {"pattern": "b$"}]}), '{"ab":true}', '{"aa":true}'),
        (
            keyed({"maxLength": 2}, patternProperties={"^a": INTEGER}),
            '{"a":1,"b":true}',
            '{"abc":1}',
        ),
        (keyed({"enum": ["a"]}, properties={"b": FLAG}), '{"a":true}', '{"b":true}'),
        (keyed({"format": "date"}), '{"2024-02-29":true}', '{"2023-02-29":true}'),
        (keyed({"format": "date"}), '{"2023-12-31":true}', '{"2023-04-31":true}'),
        (keyed({}, minProperties=2), '{"a":true,"b":true}', '{"a":true,"a":true}'),
        (record(a=FLAG) | {"patternProperties": {r"^\x{41}$": FLAG}}, '{"a":true}', '{"a":1}'),
        ({"properties": {"a": {"type": "string", "required": True}}}, '{"a":""}', "{}"),
        ({"type": "integer", "multipleOf": 1000}, "1700000000000000000", "1700000000000000001"),
        ({"type": "number", "multipleOf": 1000}, "1700000000000000", "1700000000000001"),
        ({"type": "number", "exclusiveMinimum": 0}, "0.001", "0.000"),
        (
            {"oneOf": [{"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"required": ["c"]}]},
            '{"b":1}',
            '{"b":1,"c":1}',
        ),
        ({"$ref": f"{DRAFT_4['$schema']}/definitions/positiveInteger"}, "1", "-1"),
    ],
)
def test_it_allows_what_is_valid_and_no_more(shape, valid, invalid):
    assert allows(shape, valid)
    assert not allows(shape, invalid)


@pytest.mark.parametrize(
    ("items", "text"),
    [
        ({"anyOf": [{"enum": ["a", "b"]}, {"const": "a"}, {"type": "null"}]}, '["a","b",null'),
        ({"type": ["boolean", "null"]}, "[true,false,null"),
        (INTEGER | {"exclusiveMinimum": 0, "exclusiveMaximum": 3}, "[1,2"),
        (INTEGER | {"minimum": 0.5, "maximum": 10, "multipleOf": 5}, "[5,10"),
    ],
)
def test_a_set_that_has_every_value_ends(items, text):
    reply = say("|".join(f"{text},"), "|".join(f"{text}]"), response_format=schema(set_of(items)))
    assert (reply.text, reply.rewinds) == (f"{text}]", 0)


@pytest.mark.parametrize(
    ("first", "again"),
    [("1", "1.0"), (r'"\n"', r'"\u000a"'), ('{"a":1,"b":2}', '{"b":2,"a":1}'), ("[[]]", "[[ ]]")],
)
def test_a_repeat_is_rewound_however_it_is_written(first, again):
    wanted = [f"[|{first}|,|{second}|]" for second in (again, "true")]
    reply = say(*wanted, response_format=schema(set_of({})))
    assert (reply.text, reply.rewinds) == (f"[{first},true]", 1)


def test_only_the_set_is_kept_from_repeats():
    shape = record(a={"type": "array"}, b=set_of({}))
    text = '{"a":[1,1],"b":[1,true,[2,2]]}'
    assert say("|".join(text), response_format=schema(shape)).text == text


@pytest.mark.parametrize(
    ("start", "digit", "shape", "text"),
    [
        ("", "7", {}, "7" * 20),
        ("3.", "14", {}, "3." + "14" * 10),
        ("1e", "7", {}, "1e77"),
        ("1e-", "2", {}, "1e-222"),
        ("0.", "9", {"exclusiveMaximum": 1}, "0." + "9" * 14),
        ("", "1", {"minimum": 1e-30, "maximum": 5}, "1"),
    ],
)
def test_a_number_ends(start, digit, shape, text):
    wanted = "|".join([*start, *[digit] * 99])
    assert say(wanted, response_format=schema({"type": "number"} | shape)).text == text


def test_digits_in_a_string_do_not():
    text = f'"{"7" * 99}"'
    assert say("|".join(text), response_format=schema({})).text == text


def test_an_unknown_format_is_a_warning():
    reply = say('"a"', response_format=schema({"type": "string", "format": "path"}))
    assert (reply.text, codes(reply)) == ('"a"', ["unknown_format"])
    assert "'path'" in reply.warnings[0].message


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ({"type": "string", "pattern": "(open"}, "'[(]open' fails with: unclosed group"),
        ({"type": "array", "contains": FLAG}, "not supported.*contains"),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "several branches.*use anyOf"),
        ({"$ref": "#/missing"}, "'#/missing' is not in the schema"),
        ({"$ref": "other.json"}, "'other.json' is not in the schema"),
        ({"type": "string", "pattern": "(?=a)(a{900}){900}"}, "repeat counts"),
        (set_of(FLAG) | {"patternProperties": {r"\x{41}": FLAG}}, "not a valid pattern"),
    ],
)
def test_a_refusal_gives_the_path_and_the_cause(shape, cause):
    whole = record(fine=FLAG, all={"type": "array", "items": record(bad=shape)})
    with pytest.raises(RequestError, match=f"#/properties/all/items/properties/bad: .*{cause}"):
        say("a", response_format=schema(whole))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (INTEGER, "keys are strings"),
        ({"enum": [1, 2]}, "keys are strings"),
        ({"pattern": 3}, "no valid schema"),
        ({"not": {"const": "a"}}, "'not' is not supported there"),
        ({"anyOf": [{"const": "a"}, {"pattern": "b", "maxLength": 2}]}, "several ways"),
    ],
)
def test_a_refusal_of_key_names_gives_the_cause(names, cause):
    with pytest.raises(RequestError, match=f"#/propertyNames: .*{cause}"):
        say("a", response_format=schema(keyed(names)))


def test_a_refusal_behind_a_reference_gives_the_path_as_it_was_written():
    shape = {"$ref": "#/components/a", "components": {"a": record(b={"contains": FLAG})}}
    with pytest.raises(RequestError, match="at #/components/a/properties/b: "):
        say("a", response_format=schema(shape))


def test_a_long_key_is_not_copied_for_all_below_it():
    shape = record(**{"k" * 100_000: record(**{f"p{n}": {} for n in range(1000)})})
    tracemalloc.start()
    PreparedSchema(shape, bool)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 << 20


def test_references_cannot_blow_a_schema_up():
    nest = {"description": "d" * 100_000}
    for _ in range(30):
        nest = {"items": nest}
    nest["anyOf"] = [{"$ref": "#" + "/items" * depth} for depth in range(1, 30)]
    for shape, cause in ((nest, "too many references"), ({"$id": "a" * 2000}, "id is too long")):
        with pytest.raises(RequestError, match=cause):
            say("a", response_format=schema(shape))


def test_a_set_on_a_real_model(model):
    colours = set_of({"enum": ["red", "blue", "green"]}, minItems=3)
    reply = model.chat("Say red three times.", temperature=0, response_format=schema(colours))
    assert sorted(json.loads(reply.text)) == ["blue", "green", "red"]
