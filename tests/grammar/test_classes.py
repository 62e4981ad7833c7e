from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from logitsmith import RequestError

from support import FRANCE
from support.scripted import say


class City(BaseModel):
    name: Literal["Paris", "Lyon"] = Field(alias="Name")


class Answer(BaseModel):
    capital: City
    is_sure: bool


@dataclass
class Point:
    x: int


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    x: int


def test_a_real_reply_validates_under_a_ban(model):
    options = {"response_format": Answer, "bad_words": ["Paris"], "temperature": 0}
    reply = model.chat(FRANCE, **options)
    assert Answer.model_validate_json(reply.text).capital.name == "Lyon"
    assert "".join(model.stream_chat(FRANCE, **options)) == reply.text


def test_other_keys_are_written_only_if_the_class_keeps_them():
    replies = '{"x":|1|,"y":2}', '{"x":|1|}'
    assert say(*replies, response_format=Point).text == '{"x":1}'
    assert say(*replies, response_format=Open).text == '{"x":1,"y":2}'


def test_a_class_without_a_schema():
    class Hook(BaseModel):
        run: Callable[[], None]

    for shape in (Hook, RequestError):
        with pytest.raises(RequestError, match=f"{shape.__name__} has no JSON schema"):
            say("a", response_format=shape)
