"""What pydantic and zod write is accepted, and a finished reply always validates."""

import datetime
import decimal
import enum
import ipaddress
import json
import pathlib
import uuid
from typing import Annotated, Literal

import jsonschema
import numpy as np
import pydantic
import pytest

from logitsmith import RequestError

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


TYPES = [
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
    set_of({"type": "integer", "minimum": 0, "maximum": 3}, minItems=4),
    set_of(record(a=FLAG), minItems=2, maxItems=2),
    set_of({"anyOf": [{"enum": ["a", "ab"]}, {"type": "null"}]}),
    {"type": "string", "pattern": "^(?!a)(?=.*b)[abc]{3}$"},
    {"type": "number", "minimum": -1.7976931348623157e308, "maximum": 1.7976931348623157e308},
    {"type": "number", "minimum": -0.5, "exclusiveMaximum": 0},
    {"oneOf": [record(a=INTEGER), record(b=INTEGER), {"type": "string"}]},
    record(a=FLAG, b=FLAG) | {"required": [], "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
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
        ({"$ref": "#/missing"}, "missing"),
    ],
)
def test_a_refusal_gives_the_path_and_the_cause(shape, cause):
    whole = record(fine=FLAG, all={"type": "array", "items": record(bad=shape)})
    with pytest.raises(RequestError, match=f"#/properties/all/items/properties/bad: .*{cause}"):
        say("a", response_format=schema(whole))


def test_a_set_on_a_real_model(model):
    colours = set_of({"enum": ["red", "blue", "green"]}, minItems=3)
    reply = model.chat("Say red three times.", temperature=0, response_format=schema(colours))
    assert sorted(json.loads(reply.text)) == ["blue", "green", "red"]
