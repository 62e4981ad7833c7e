import json
import os
import signal
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from logitsmith.cli.terminal import harmless, visible

from support import FRANCE, PARIS, SMOL
from support.servers import COMMAND, COMPLETE, serving

pytestmark = pytest.mark.slow


def run(*arguments, **options):
    line = [COMMAND, *map(str, arguments)]
    return subprocess.run(
        line, capture_output=True, encoding="utf-8", check=False, **{"input": "", **options}
    )


def test_generate_prints_what_the_library_says(model):
    rules = ["--ban", "Paris", "--ban-chars", "y", "--ban-class", "emoji", "--bias", "Lille=4"]
    result = run(
        "generate", "-m", SMOL, *rules, "--seed", 1, "--top-k", 3, "--max-tokens", 16, input=FRANCE
    )
    same = [{"action": "ban", "words": ["Paris"], "chars": "y", "classes": ["emoji"]}]
    same += [{"action": "add", "value": 4, "words": ["Lille"]}]
    reply = model.chat(FRANCE, rules=same, seed=1, top_k=3, max_tokens=16)
    assert result.stdout == reply.text + "\n"
    cut = "warning: The reply was cut after 16 tokens. Raise --max-tokens.\n"
    assert (result.returncode, result.stderr) == (0, cut * (reply.finish_reason == "length"))


@pytest.mark.parametrize("ending", ["ctrl-c", "closed pipe"])
def test_generate_streams_and_stops_without_a_traceback(ending, request):
    line = [COMMAND, "generate", "-m", SMOL, "--raw", "--min-tokens", "4000", "Once"]
    # A shell's background job ignores Ctrl-C, and the command would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(1)
        process.send_signal(signal.SIGINT) if ending == "ctrl-c" else process.stdout.close()
        assert process.stderr.read().strip() == b""
        assert process.wait() == (130 if ending == "ctrl-c" else 1)


def test_explain_as_a_table_and_as_json():
    table = run("explain", "--vocab", SMOL, "--ban", "🦊", "--ban", "[red]\x1b[2J").stdout
    assert r"␣\xf0\x9f│\xa6│\x8a" in table
    assert r"[red]\x1b[2J" in table
    (rule,) = json.loads(run("explain", "--vocab", SMOL, "--bias", "paris=-100", "--json").stdout)[
        "rules"
    ]
    assert rule["rule"] == {"action": "ban", "words": ["paris"]}
    assert PARIS in [token["id"] for token in rule["tokens"]]


def test_explain_shows_a_scope():
    table = run("explain", "--vocab", SMOL, "--ban", "cat", "--scope", "tools,answer").stdout
    assert "Rule 0: ban words 'cat'; in the answer and tools" in table


def test_explain_shows_a_value_and_forms():
    table = run("explain", "--vocab", SMOL, "--replace", "cat=dog", "--forms", "en").stdout
    assert "Rule 0: replace with 'dog': words 'cat'; forms 'en'" in table
    assert "Forms: 'cats'" in table


def test_explain_survives_a_terminal_that_is_not_utf8():
    result = run(
        "explain", "--vocab", SMOL, "--ban", "猫", env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (result.returncode, r"\u732b" in result.stdout) == (0, True)


def test_export_keeps_losses_off_standard_output(tmp_path):
    (tmp_path / "list").write_text("big city, Paris")
    options = ["--rules", tmp_path / "list", "--format", "commas", "--allow-loss"]
    result = run("export", "--vocab", SMOL, "--to", "vllm", *options)
    assert json.loads(result.stdout)["logit_bias"][str(PARIS)] == -100
    assert "bans 2 phrases" in result.stderr
    assert "loss: rule 0 (several_tokens)" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["explain", "--vocab", SMOL], 2, "Give a rule"),
        (["explain", "--vocab", SMOL, "--bias", "cat"], 2, "TEXT=VALUE"),
        (["explain", "--vocab", SMOL, "--ban-class", "Klingon"], 2, "--ban-class: unknown class"),
        (["explain", "--vocab", SMOL, "--rules", "missing.txt"], 2, "Cannot read missing.txt"),
        (["explain", "--vocab", "nonsense", "--ban", "a"], 1, "is no file"),
        (["export", "--vocab", SMOL, "--to", "openai", "--ban", "delve"], 2, "--allow-loss"),
        (["generate", "-m", SMOL, "--top-p", 2, "Hi"], 2, "top_p"),
        (["generate", "-m", SMOL], 2, "Give a prompt"),
        (["serve", "-m", SMOL, "--port", 0, "--limit", "queu=1"], 2, "Did you mean 'queue'"),
        (["serve", "-m", SMOL, "--port", 0, "--cors-origin", "localhost:3000"], 2, "http://"),
    ],
)
def test_a_mistake_is_one_line_and_an_exit_code(arguments, code, message):
    result = run(*arguments)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (code, "")
    assert message in line


def test_a_file_given_to_ban_is_pointed_to_rules(tmp_path):
    (tmp_path / "slop.txt").write_text("delve")
    result = run("explain", "--vocab", SMOL, "--ban", "slop.txt", "--ban", "a.b", cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert line.endswith("'slop.txt'. To read that file, use --rules.")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_one_line():
    with Path("/dev/full").open("w") as full:
        line = [COMMAND, "explain", "--ban", "a", "--json"]
        result = subprocess.run(
            line,
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"LOGITSMITH_MODEL": SMOL},
            check=False,
        )
    assert (result.returncode, result.stderr) == (1, "error: [Errno 28] No space left on device\n")


def test_help_has_examples_and_version_has_the_version():
    for command in (
        "serve",
        "generate",
        "explain",
        "export",
        "choose",
        "batch",
        "check",
        "overused",
    ):
        assert f"  logitsmith {command} -" in run(command, "-h").stdout
    assert run("--version").stdout == f"logitsmith {version('logitsmith')}\n"


def test_serve_takes_lists_and_the_environment(tmp_path):
    (tmp_path / "always.txt").write_text("Paris\n")
    (tmp_path / "set.csv").write_text("the,-100\n")
    variables = os.environ | {"LOGITSMITH_MODEL": SMOL, "LOGITSMITH_API_KEY": "sesame"}
    with serving(
        "--rules", "always.txt", "--rule-set", "plain=set.csv", env=variables, cwd=tmp_path
    ) as server:
        server.refusal(COMPLETE, 401, prompt="Hi")
        server.headers["Authorization"] = "Bearer sesame"
        words = (
            server.text("The capital of France is", rule_sets=["plain"], max_tokens=12)
            .lower()
            .split()
        )
        assert not {"paris", "paris.", "paris,", "the"} & set(words)
        assert "Read always.txt as one entry a line" in server.log()


def test_terminal_text_stays_text():
    assert harmless("a\x1b[2J\u202eb\r\n\té") == "a\\x1b[2J\\u202eb\\r\n\té"
    assert visible(b" a\\x\n\xe2") == "␣a\\\\x\\n\\xe2"


def test_encoding_says_how_a_list_is_read(tmp_path):
    (path := tmp_path / "words.txt").write_text("příliš\nkůň\n", encoding="iso8859-2")
    line = ["explain", "--vocab", SMOL, "--rules", path, "--json"]
    assert "--encoding" in run(*line).stderr
    result = run(*line, "--encoding", "iso8859-2")
    assert json.loads(result.stdout)["rules"][0]["rule"]["words"] == ["příliš", "kůň"]
    assert "--encoding" not in result.stderr
