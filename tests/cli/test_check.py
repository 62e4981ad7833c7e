import json
import subprocess
import sys

import pytest

from logitsmith import Rules
from logitsmith.corpus import files

DRAFT = "Let’s Delve in.\n\n\tFirst log\nin—it’s shimmering.\n"
STYLE = (
    Rules()
    .ban(words=["delve"], chars="—")
    .replace("sign in", words=["log in"])
    .scale(0.1, words=["shimmering", "delve"])
)


def places(result, kind="violations"):
    return [(found["line"], found["column"], found["text"]) for found in result.json()[kind]]


def test_it_prints_each_place_and_soft_phrases_apart(cli, write):
    STYLE.save("style.json")
    result = cli("check", "--rules", "style.json", write("draft.md", DRAFT))
    assert result.out.splitlines() == [
        "draft.md:1:7: 'Delve' matches 'delve'",
        r"draft.md:3:8: 'log\nin' matches 'log in'; write 'sign in'",
        "draft.md:4:3: '—' matches '—'",
        "",
        "Soft phrases, which are no violations:",
        "draft.md:4:9: 'shimmering' matches 'shimmering' (odds × 0.1)",
    ]
    assert result.code == 1
    assert "3 violations and 1 soft phrase in 1 file." in result.err


def test_json_and_standard_input(cli):
    result = cli("check", "--replace", "utilise=use", "--json", stdin="🦊 Utilise")
    found = {"text": "Utilise", "entry": "utilise", "replacement": "Use"}
    place = {"path": "<stdin>", "line": 1, "column": 3}
    assert result.json() == {"violations": [place | found], "soft": []}


def test_soft_phrases_and_characters_alone_pass(cli):
    Rules().scale(0.5, words=["so"]).scale(0.25, chars="—").add(2, words=["b"]).save("soft.json")
    result = cli("check", "--rules", "soft.json", "--json", stdin="So—b")
    assert (result.code, places(result, "soft")) == (0, [(1, 1, "So"), (1, 3, "—")])
    assert [found["odds"] for found in result.json()["soft"]] == pytest.approx([0.5, 0.25])


def test_a_missing_phrase_and_a_deletion(cli):
    result = cli("check", "--require", "refund", "--replace", "very=", stdin="A\nvery sad day\n")
    assert result.out.splitlines() == [
        "<stdin>:2:1: 'very' matches 'very'; delete it",
        "<stdin>:2:13: the required 'refund' is missing",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_file_as_it_is_really_saved(cli, write, encoding, end):
    draft = write("draft.txt", DRAFT.replace("\n", end).encode(encoding))
    result = cli("check", "--ban", "let's", "--ban-regex", r"(?m)log$", "--json", draft)
    assert places(result) == [(1, 1, "Let’s"), (3, 8, "log")]
    assert ("--encoding" in result.err) == (encoding == "cp1252")


def test_replies_in_json_lines_are_checked_as_they_decode(cli, write):
    rows = [{"prompt": "Delve!", "response": "Fine."}, "", {"response": "So,\nit’s\ndelve"}]
    result = cli("check", "--ban", "it's delve", "--ban", "delve", "--json", write("r.jsonl", rows))
    assert places(result) == [(3, 5, "it’s\ndelve"), (3, 10, "delve")]


def test_an_unreadable_file_does_not_hide_the_others(cli, write, monkeypatch):
    monkeypatch.setattr(files, "MOST_BYTES", 20)
    bad = [write("a.docx", b"PK\x03\x04delve"), write("big.txt", "delve " * 4), "none.txt", "."]
    result = cli("check", "--ban", "delve", *bad, write("good.txt", "delve"))
    assert (result.code, result.out) == (2, "good.txt:1:1: 'delve' matches 'delve'\n")
    for cause in ("Save it as plain text", "over the limit", "No such file", "Name the files"):
        assert cause in result.err


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"action": "ban", "ids": [5]}, "Rules on tokens need a model"),
        ({"action": "only", "tokens": ["a"], "chars": "b"}, "Rules on tokens need a model"),
        ({"action": "halt", "copies_of": ["system"]}, "copies_of needs a chat"),
        ({"action": "ban", "words": ["a"], "scope": ["reasoning"]}, "see --part"),
    ],
)
def test_a_rule_that_cannot_be_checked_is_named(cli, write, rule, reason):
    rules = write("rules.json", json.dumps([rule]))
    beside = cli("check", "--rules", rules, "--ban", "z", stdin="a")
    assert (beside.code, reason in beside.err) == (0, True)
    alone = cli("check", "--rules", rules, stdin="a")
    assert (alone.code, "No text could break" in alone.err) == (2, True)


def test_an_empty_file_passes_with_a_warning(cli, write):
    result = cli("check", "--ban", "a", write("out.jsonl", ""))
    assert (result.code, "out.jsonl is empty" in result.err) == (0, True)


def test_part_chooses_the_rules(cli):
    assert cli("check", "--ban", "a", "--scope", "tools", "--part", "tools", stdin="a").code == 1


def test_text_and_names_stay_text(cli, write):
    result = cli("check", "--ban-regex", "a.+b", write("\x1b[2J.txt", "a\x1b[31mb"))
    assert result.out == "\\x1b[2J.txt:1:1: 'a\\x1b[31mb' matches 'a.+b'\n"


def test_it_imports_nothing_that_is_slow_and_of_no_use_to_it(write, tmp_path):
    code = "import sys, logitsmith.cli\ntry: logitsmith.cli.main()\nfinally: print(*sys.modules)"
    line = [sys.executable, "-c", code, "check", "--rules", write("slop.txt", "delve\n")]
    done = subprocess.run(line, input=DRAFT.encode(), cwd=tmp_path, capture_output=True)
    assert b"1 violation" in done.stderr
    slow = {b"fastapi", b"llama_cpp", b"logitsmith.sampling", b"tokenizers", b"torch"}
    assert not slow.intersection(done.stdout.split())


def test_a_word_limit_and_a_loop_are_found(cli, write):
    Rules().count("bullets", min=1).ban(copies_of=["reply"], run=3).save("shape.json")
    draft = write("draft.md", "So it goes.\nSo it goes on.\n")
    result = cli("check", "--max-words", 6, "--finish", "--rules", "shape.json", draft)
    assert result.out.splitlines() == [
        "draft.md:2:1: 'So it goes' matches '3 repeated words'",
        "draft.md:2:12: it must have at most 6 words, and 'on.' is beyond that",
        "draft.md:2:15: it must have at least 1 bullet",
    ]
    assert "--finish is not checked" in result.err
