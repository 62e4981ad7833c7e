"""A line for each request, whatever became of it, and a file that stays whole."""

import errno
import json
import logging
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from logitsmith import RequestError, Rules
from logitsmith.rules.rules import rules_of
from logitsmith.server.audit import log_file
from logitsmith.server.audit.log_file import AuditLog
from logitsmith.server.audit.recorder import Recorder
from logitsmith.server.policies.policy import ServerPolicy

from support import user
from support.servers import CHAT, COMPLETE, serving_model, until
from support.upstream import connected

PETS = rules_of(Rules().halt("No.", words=["cat"], name="pets"))
ASKED = {"prompt": ">", "temperature": 0}


def test_a_line_has_no_text_unless_that_is_asked_for(scripted, tmp_path, caplog):
    path = tmp_path / "audit.jsonl"
    with (
        caplog.at_level(logging.INFO),
        closing(Recorder(AuditLog(path))) as recorder,
        serving_model(scripted, rules=PETS, recorder=recorder) as server,
    ):
        server.get("/health")
        reply = server.ok(COMPLETE, **ASKED)
    line = json.loads(path.read_text())
    assert datetime.fromisoformat(line.pop("time")).tzinfo == UTC
    match = {"rule": "pets", "action": "halt", "part": "answer"}
    assert line == {
        "version": 1,
        "id": reply["id"],
        "policy": "default",
        "revision": ServerPolicy(rules=PETS).revision,
        "route": COMPLETE,
        "status": 200,
        "model": "scripted",
        "finish_reason": "content_filter",
        "matches": [match | {"shadow": False}],
    }
    assert line["revision"] != ServerPolicy(shadow=PETS).revision
    assert reply["logitsmith"]["matches"] == [match | {"count": 1}]
    assert "matches=1" in caplog.text
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("route", "body"),
    [
        (CHAT, {"messages": user("?")}),
        ("/v1/responses", {"input": "?"}),
        ("/completion", {"prompt": "[me]"}),
    ],
)
def test_every_dialect(recorder, route, body, stream):
    with (
        connected("a| cat|.", kind="llamacpp", continues="bare") as model,
        serving_model(model, rules=PETS, recorder=recorder) as server,
    ):
        response = server.post(route, json=body | {"stream": stream})
    (line,) = recorder.lines()
    assert (line["route"], [match["text"] for match in line["matches"]]) == (route, ["cat"])
    assert '"rule":"pets"' in response.text
    assert line["id"] in response.text if route != "/completion" else line["id"] is None


def test_requests_that_are_refused(scripted, recorder):
    with serving_model(scripted, api_key="sesame", recorder=recorder) as server:
        server.post(COMPLETE, json=ASKED, headers={"Authorization": "Bearer guess"})
        server.post(COMPLETE, json={}, headers={"Authorization": "Bearer sesame"})
    lines = recorder.lines(2)
    assert [(line["status"], line["policy"]) for line in lines] == [(401, None), (400, "default")]
    assert not [key for key in ("guess", "sesame") if key in json.dumps(lines)]


@pytest.mark.parametrize("kind", ["rules", "shadow"])
def test_a_stream_that_is_left_keeps_its_matches(recorder, kind):
    rules = rules_of(Rules().replace("fox", words=["cat"]))
    with (
        connected("a| cat|.|" + " on|" * 2000, continues=None, pace=0.01) as model,
        serving_model(model, recorder=recorder, **{kind: rules}) as server,
    ):
        body = {"model": "first", "messages": user("?"), "stream": True}
        with server.stream("POST", CHAT, json=body) as response:
            next(line for line in response.iter_lines() if " on" in line)
        (line,) = recorder.lines()
    assert (line["status"], line["finish_reason"]) == (499, None)
    assert [match["text"] for match in line["matches"]] == ["cat"]


def test_many_matches_are_counted_and_text_stays_text(recorder, tmp_path):
    rules = [{"action": "replace", "regex": ["cat"], "value": "[pet]", "name": 'my "pets"'}]
    with (
        connected("\u2028\x1b[2J\n|" + " cat|" * 60, continues=None) as model,
        serving_model(model, recorder=recorder) as server,
    ):
        server.ok(CHAT, messages=user("?"), rules=rules)
    (line,) = recorder.lines()
    assert [match.get("count", 1) for match in line["matches"]] == [1] * 49 + [11]
    assert line["matches"][0]["context"].startswith("\u2028\x1b[2J\n cat")
    assert line["matches"][0]["from_request"]
    assert (tmp_path / "audit.jsonl").read_text().rstrip("\n").isprintable()


def test_lines_stay_whole_beside_another_writer_and_after_a_crash(tmp_path):
    (path := tmp_path / "audit.jsonl").write_bytes(b'{"cut')
    lines = [b"%d %s\n" % (number, b"x" * 9000) for number in range(400)]
    with closing(AuditLog(path)) as first:
        first.add(b"begin\n")
        until(lambda: path.read_bytes().endswith(b"\n"))
        with closing(AuditLog(path)) as second, ThreadPoolExecutor() as threads:
            threads.map(first.add, lines[:200])
            threads.map(second.add, lines[200:])
    written = [line for line in path.read_bytes().splitlines(keepends=True) if line.strip()]
    assert sorted(written) == sorted([b'{"cut\n', b"begin\n", *lines])


def test_a_disk_that_fills_up_in_a_line_leaves_none_of_it(tmp_path, monkeypatch, caplog):
    path = tmp_path / "audit.jsonl"
    write = os.write

    def write_up_to_ten_bytes(descriptor, data):
        room = 10 - path.stat().st_size
        if not room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, data[:room])

    with closing(AuditLog(path)) as log, monkeypatch.context() as patch:
        patch.setattr(log_file.os, "write", write_up_to_ten_bytes)
        for line in (b"first\n", b"second\n", b"third\n", b"end\n"):
            log.add(line)
        until(lambda: "written again" in caplog.text)
    assert (path.read_bytes(), log.lost_lines) == (b"first\nend\n", 2)
    assert caplog.text.count("No space left") == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no such device")
def test_a_full_disk_fails_no_reply(scripted):
    with (
        closing(Recorder(AuditLog(Path("/dev/full")))) as recorder,
        serving_model(scripted, recorder=recorder) as server,
    ):
        assert server.text(">") == "a cat."
        until(lambda: server.metric("logitsmith_audit_lines_lost_total") == 1)


def test_a_log_that_cannot_be_opened_is_refused_at_the_start(tmp_path):
    with pytest.raises(RequestError, match=r"Cannot write the audit log .*No such file"):
        AuditLog(tmp_path / "no folder" / "audit.jsonl")


def test_standard_output(capfd):
    with closing(AuditLog(Path("-"))) as log:
        log.add(b"one\n")
        log.reopen()
        log.add(b"two\n")
    assert capfd.readouterr().out == "one\ntwo\n"
