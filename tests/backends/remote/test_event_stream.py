"""The reader of an upstream's streams, against the HTML standard's rules and servers' habits."""

import json
from itertools import pairwise

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from logitsmith import UpstreamError
from logitsmith.backends.remote.upstream.event_stream import Event, EventParser

from support.upstream import connected

STREAMS = {
    "any line ending": (b"data: a\n\ndata: b\r\n\r\ndata: c\r\r", [b"a", b"b", b"c"]),
    "several lines of data": (b'data: {"a":\ndata: 1}\n\n', [b'{"a":\n1}']),
    "one space is dropped": (b"data:a\n\ndata:  b\n\n", [b"a", b" b"]),
    "comments and other fields": (b": hi\nid: 7\nretry: 1\nodd\ndata: a\n\n: bye\n\n", [b"a"]),
    "a byte order mark": (b"\xef\xbb\xbfdata: a\n\n", [b"a"]),
    "a last line with no end": (b'data: a\n\ndata: {"b": 1}', [b"a", b'{"b": 1}']),
    "no blank lines": (b'data: {"a": 1}\ndata: {"b": 2}\n', [b'{"a": 1}', b'{"b": 2}']),
    "lines of JSON": (b'{"a": 1}\n{"b": 2}', [b'{"a": 1}', b'{"b": 2}']),
    "Unicode's line breaks are text": (
        "data: a\u2028b\x85\n\n".encode(),
        ["a\u2028b\x85".encode()],
    ),
}


def events_in(data, cuts=()):
    parser = EventParser()
    places = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    pieces = filter(None, (data[start:end] for start, end in pairwise(places)))
    return [event for piece in pieces for event in parser.feed(piece)] + parser.close()


@pytest.mark.parametrize("name", STREAMS)
@given(cuts=st.lists(st.integers(0, 100), max_size=8))
def test_a_stream_is_read_alike_however_it_is_cut(name, cuts):
    data, expected = STREAMS[name]
    assert events_in(data, cuts) == [Event("", one) for one in expected]


def test_a_name_holds_for_its_own_event_alone():
    data = b"event: ping\n\ndata: a\n\nevent: error\ndata: b\n\ndata: c\nevent: late\n\n"
    assert events_in(data) == [Event("", b"a"), Event("error", b"b"), Event("late", b"c")]


def chunk(text, reason=None):
    choice = {"delta": {"content": text}, "finish_reason": reason}
    return b"data: " + json.dumps({"choices": [choice]}).encode()


def reply_to(stream):
    async def answer(_):
        return web.Response(body=stream, content_type="text/event-stream")

    with connected(fault=answer) as model:
        return model.chat("?", bad_words=["cat"])


def test_a_reply_whose_last_line_has_no_end_is_whole():
    ping = b"event: ping\ndata: keep going\n\n"
    assert reply_to(chunk("A") + b"\n\n" + ping + chunk(" dog.", "stop")).text == "A dog."


@pytest.mark.parametrize("data", [b"Overloaded", b'{"message": "Overloaded"}'])
def test_an_event_that_is_named_error_is_one(data):
    with pytest.raises(UpstreamError, match="Overloaded"):
        reply_to(chunk("A") + b"\n\nevent: error\ndata: " + data + b"\n\n" + chunk("", "stop"))
