"""`--ban-detected` and `--detector`."""

import sys

import pytest

from logitsmith import Rules
from logitsmith.checking.detectors import own

from support.servers import CHAT, COMPLETE, serving

GUARD = (
    "import logitsmith\n"
    "odd = logitsmith.Detector('odd', pattern=r'T-\\d', test=lambda span: int(span.text[2]) % 2)\n"
)


@pytest.fixture(autouse=True)
def forgetful(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("my_guard", None)
    own.REGISTERED.pop("odd", None)


def test_check_runs_detectors(cli, write):
    write("my_guard.py", GUARD)
    options = ["--detector", "my_guard:odd", "--ban-detected", "odd", "--ban-detected", "email"]
    result = cli("check", *options, stdin="T-1 T-2 ada@example.org")
    assert [line.partition(": ")[2] for line in result.out.splitlines()] == [
        "'T-1' matches 'odd'",
        "'ada@example.org' matches 'email'",
    ]


def test_check_says_that_allow_from_spares_nothing(cli):
    Rules().ban(detect=["link"], allow_from=["tool"]).save("rules.json")
    result = cli("check", "--rules", "rules.json", stdin="a.org")
    assert result.code == 1
    assert "allow_from needs a chat" in result.err


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ("my_guard.py", "MODULE:NAME"),
        ("no_guard:odd", "set PYTHONPATH"),
        ("my_guard:logitsmith", "has no Detector called logitsmith"),
    ],
)
def test_a_detector_that_cannot_be_imported(cli, write, setting, advice):
    write("my_guard.py", GUARD)
    result = cli("check", "--detector", setting, "--ban", "a")
    assert result.code == 2
    assert advice in result.err


def test_a_request_names_a_servers_detector_but_no_code(server, tmp_path):
    (tmp_path / "my_guard.py").write_text(GUARD)
    options = ["--upstream", server.url, "--detector", "my_guard:odd"]
    with serving(*options, cwd=tmp_path) as proxy:
        rule = {"action": "replace", "value": "[odd]", "detect": ["odd"]}
        fields = {"prompt": "T-1 T-2 " * 4, "max_tokens": 8, "temperature": 0}
        text = proxy.ok(COMPLETE, **fields, rules=[rule])["choices"][0]["text"]
        assert ("[odd]" in text, "T-1" in text) == (True, False)
        named = [rule | {"detect": ["my_guard:odd"]}]
        refusal = proxy.refusal(CHAT, messages=[{"role": "user", "content": "?"}], rules=named)
        assert "there is no detector" in refusal["message"]
