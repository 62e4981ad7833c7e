"""`logitsmith audit`, and the records that `batch` makes."""

import gzip
import json
from pathlib import Path

import pytest

from support.scripted import wanting
from support.servers import COMPLETE


def record(*matches, policy="support", reason="stop", **more):
    return {
        "version": 1,
        "id": "r1",
        "policy": policy,
        "finish_reason": reason,
        "matches": matches,
        **more,
    }


def match(rule, shadow=False, **more):
    return {"rule": rule, "action": "ban", "part": "answer", "shadow": shadow, **more}


LOG = [
    record(match("rivals", True, context="Try\n\x1b[2JGlobex."), match("rivals", True, count=3)),
    record(match("rivals", True, context="Try\n\x1b[2JGlobex."), match("phones")),
    record(match("rivals", from_request=True), reason="content_filter"),
    record(),
    record(reason=None),
    record(match("phones"), policy="sales"),
]
TABLE = r"""6 requests, 5 replies; 1 ended with content_filter.

policy   rule       action  mode      replies   share  matches
sales    phones     ban     enforced        1  100.0%        1
    r1
support  rivals     ban     shadow          2   50.0%        5
    Try \x1b[2JGlobex.
    r1
support  (request)  ban     enforced        1   25.0%        1
    r1
support  phones     ban     enforced        1   25.0%        1
    r1
"""


def test_the_table(cli, write):
    result = cli("audit", write("audit.jsonl", LOG))
    assert (result.code, result.out, result.err) == (0, TABLE, "")


def test_a_share_is_of_the_replies_while_the_rule_was_there(cli, write):
    watched = [record(match("rivals", True), revision="a")] * 3 + [record(revision="a")]
    enforced = [record(match("rivals"), revision="b"), record(revision="b")]
    rows = cli("audit", "--json", write("audit.jsonl", watched + enforced)).json()["rules"]
    assert [(row["shadow"], row["share"]) for row in rows] == [(True, 0.75), (False, 0.5)]


def test_rotated_logs_add_up_and_a_broken_line_is_skipped(cli, write):
    text = "".join(f"{json.dumps(line)}\n" for line in LOG)
    packed = write("audit.jsonl.1.gz", gzip.compress(text.encode()))
    result = cli("audit", "--json", "--examples", 0, packed, "-", stdin=f'{{"cut\n[]\n{text}')
    summary = result.json()
    assert (summary["requests"], summary["unreadable"]) == (12, 2)
    assert "skipped 2 lines" in result.err
    assert summary["rules"][1] == {
        "policy": "support",
        "rule": "rivals",
        "action": "ban",
        "shadow": True,
        "replies": 4,
        "share": 0.5,
        "matches": 10,
        "examples": [],
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("replies.jsonl", [{"text": "Hi"}], "is no audit log"),
        ("new.jsonl", [record() | {"version": 2}], "a newer logitsmith"),
        ("cut.gz", gzip.compress(b"{}" * 99, mtime=0)[:20], "Cannot read cut.gz"),
    ],
)
def test_another_file_is_refused(cli, write, name, content, message):
    result = cli("audit", write(name, content))
    assert (result.code, message in result.err) == (2, True)


@pytest.fixture
def batch(cli, write, use):
    body = {"prompt": ">", "temperature": 0}
    write("in.jsonl", [{"custom_id": "a", "url": COMPLETE, "body": body}, "no request"])
    write("dogs.txt", "dog\n")
    write("cats.txt", "cat\n")
    with wanting("a| cat|.", "a| dog|.") as model:
        use(model)
        yield lambda *more: cli("batch", "in.jsonl", "out.jsonl", *more)


def test_a_batch_is_recorded_as_a_server_would(batch, cli):
    result = batch("--ban", "cat", "--shadow", "dogs.txt", "--audit", "audit.jsonl", "--audit-text")
    assert "In shadow, dogs.txt#1 found 1 match." in result.err
    failed, answered = map(json.loads, Path("audit.jsonl").read_text().splitlines())
    assert (failed["status"], answered["custom_id"], answered["route"]) == (400, "a", COMPLETE)
    assert answered["id"] in Path("out.jsonl").read_text()
    rows = cli("audit", "--json", "audit.jsonl").json()["rules"]
    assert [(row["rule"], row["examples"]) for row in rows] == [
        ("--ban", ["a cat."]),
        ("dogs.txt#1", ["a dog."]),
    ]


def test_a_resumed_batch_says_that_it_judges_only_new_answers(batch):
    assert "not judged" not in batch("--shadow", "cats.txt").err
    assert "not judged or recorded again" in batch("--shadow", "dogs.txt").err


def test_a_batch_takes_a_policy_by_its_name_and_needs_no_key(batch, write):
    tables = (
        f'[policies.{n}]\nkeys = ["env:UNSET"]\nrules = ["{n}.txt"]\n' for n in ("dogs", "cats")
    )
    write("p.toml", "version = 1\n" + "".join(tables))
    assert "Name a policy of that file with --policy" in batch("--policies", "p.toml").err
    batch("--policies", "p.toml", "--policy", "cats")
    assert '"a dog."' in Path("out.jsonl").read_text()


@pytest.mark.parametrize("name", ["in.jsonl", "out.jsonl", "cats.txt", "dogs.txt"])
def test_the_log_is_never_written_into_another_of_the_commands_files(batch, name):
    result = batch("--rules", "cats.txt", "--shadow", "dogs.txt", "--audit", name)
    assert (result.code, "Name another file" in result.err) == (2, True)
