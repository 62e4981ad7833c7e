"""A whole tool loop of the real Codex and Claude Code, through the proxy to a scripted upstream."""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest
from aiohttp import web

from logitsmith import Rules

from support.frontends import INSTALLED
from support.hosted import MODEL, Anthropic, AnthropicMessages, OpenAi, Turn, proxied
from support.upstream import on_loopback

pytestmark = pytest.mark.frontends

PACKAGES = INSTALLED / "agents/node_modules"
NOTE = "The tide is high at noon."
RULES = Rules().ban(words=["zebra"]).replace("[removed]", detect=["email"])
ANSWERS = ["I read it. A zebra wrote it.", "I read it. Ask ada@example.org."]
KEY = "made-up-key"


@pytest.fixture
def folder(tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "note.txt").write_text(NOTE)
    return work


@contextmanager
def dead_end():
    """Yields the variables that send all traffic but loopback's to a server which refuses it."""

    async def refuse(request):
        return web.Response(status=403)

    with on_loopback(refuse) as port:
        url = f"http://127.0.0.1:{port}"
        yield {"HTTP_PROXY": url, "HTTPS_PROXY": url, "ALL_PROXY": url, "NO_PROXY": "127.0.0.1"}


def run(folder, settings, *command):
    (home := folder.parent / "home").mkdir(exist_ok=True)
    with dead_end() as proxies:
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), **proxies, **settings}
        ended = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            input="",
            capture_output=True,
            text=True,
            timeout=240,
        )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout.strip()


def assert_looped(service, answer):
    assert answer == "I read it. Ask [removed]."
    assert [NOTE in json.dumps(body) for body in service.bodies] == [False, True, True]


@pytest.mark.parametrize("kind", [OpenAi, AnthropicMessages], ids=["translated", "as it is"])
def test_claude_code(kind, folder):
    reading = ("Read", json.dumps({"file_path": str(folder / "note.txt")}))
    service = kind(Turn(thought="I look.", calls=[reading]), *ANSWERS)
    with proxied(service, RULES, "retry", api_key=KEY) as server:
        settings = {
            "ANTHROPIC_BASE_URL": server.url,
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_MODEL": MODEL,
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "32768",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }
        program = ("node", PACKAGES / "@anthropic-ai/claude-code/cli-wrapper.cjs")
        answer = run(folder, settings, *program, "--print", "What does note.txt say?")
    assert_looped(service, answer)


@pytest.mark.parametrize("kind", [Anthropic, OpenAi], ids=["translated", "as it is"])
def test_codex(kind, folder):
    service = kind(Turn(calls=[("exec_command", '{"cmd": "cat note.txt"}')]), *ANSWERS)
    with proxied(service, RULES, "retry", api_key=KEY) as server:
        (own := folder.parent / "codex").mkdir()
        (own / "config.toml").write_text(f"""
            model = "{MODEL}"
            model_provider = "logitsmith"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false

            [model_providers.logitsmith]
            name = "logitsmith"
            base_url = "{server.url}/v1"
            env_key = "LOGITSMITH_API_KEY"
        """)
        settings = {"CODEX_HOME": str(own), "LOGITSMITH_API_KEY": KEY}
        command = (PACKAGES / ".bin/codex", "exec", "--skip-git-repo-check")
        answer = run(folder, settings, *command, "What does note.txt say?")
    assert_looped(service, answer)
