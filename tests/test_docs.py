"""The manual's examples run, and its tables agree with the code."""

import os
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from logitsmith.api.warning_codes import SUMMARIES
from logitsmith.decoding.options import Options
from logitsmith.rules.lists.formats import FORMATS
from logitsmith.rules.shorthands import RULE_FIELDS
from logitsmith.server.fields import ALIASES
from logitsmith.server.limits import Limits

from support import SMOL
from support.examples import ROOT, assert_keeps_the_rules, run_example
from support.sources import official_gguf

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*/*.md"))]
BLOCK = re.compile(
    r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL
)
WITH_EXAMPLES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.torch] * (page.name == "engines.md"))
    for page in PAGES
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


def lines(text):
    return [line.rstrip() for line in text.strip().splitlines()]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples_in_the_manual(page, server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if page.parent.name == "recipes":
        monkeypatch.setenv("LOGITSMITH_MODEL", SMOL)
        monkeypatch.setenv("LOGITSMITH_CONTEXT", "512")
    text, names = page.read_text(encoding="utf-8").replace("http://127.0.0.1:8000", server.url), {}
    for language, code, expected in BLOCK.findall(text):
        if language == "python":
            exec(code, names)
            output = capsys.readouterr().out
        else:
            output = subprocess.check_output(["sh", "-ec", code], encoding="utf-8")
            assert '"error"' not in output
        assert not expected or lines(output) == lines(expected)
    names.clear()  # closes a model that was left open


@pytest.mark.slow
def test_the_example_of_choose():
    labels = [line.partition(" (")[0] for line in lines(run_example("choose.py"))]
    assert labels == ["sports", "cooking", "computer science"]


@pytest.mark.slow
@pytest.mark.parametrize("example", ["in_server.py", "through_upstream.py"])
def test_one_rules_file_in_the_server_and_in_front_of_it(example, server):
    assert_keeps_the_rules(run_example(example, server.url))


@pytest.mark.torch
def test_the_same_file_in_transformers_and_llama_cpp_python():
    assert_keeps_the_rules(run_example("in_transformers.py"))
    assert_keeps_the_rules(run_example("in_llama_cpp.py", official_gguf()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            words = (re.sub(r"[^\w -]", "", heading.lower()) for heading in headings)
            assert anchor in [text.replace(" ", "-") for text in words]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_warning_is_in_the_catalogue_and_the_manual():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    given = set(re.findall(r'Notice\(\s*"(\w+)"', source))
    page = (ROOT / "docs/replies/warnings.md").read_text(encoding="utf-8")
    table = page[page.index("| About | Code |") : page.index("## Errors")]
    listed = " ".join(row.split("|")[2] for row in table.strip().splitlines())
    assert given
    assert given <= set(SUMMARIES)
    assert set(re.findall(r"`(\w+)`", listed)) == set(SUMMARIES)


def test_the_playground_offers_every_format():
    page = (ROOT / "src/logitsmith/server/playground/static/index.html").read_text(encoding="utf-8")
    assert set(re.findall("<option>(.*?)<", page)) == set(FORMATS)


def test_every_field_format_and_limit_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert [
        n
        for n in (*Options.model_fields, *RULE_FIELDS, *ALIASES, *FORMATS)
        if f"`{n}`" not in manual
    ] == []
    assert [
        n for n, most in asdict(Limits()).items() if f"| `{n}` | {most:,} |" not in manual
    ] == []
