"""Installs into clean environments, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

from support import FRANCE, GPT2, SMOL, user
from support.examples import ROOT
from support.servers import CHAT, serving
from support.upstream import faking

pytestmark = pytest.mark.package


def run(*line, **options):
    result = subprocess.run(
        list(map(str, line)), capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def _for_the_proxy(is_oldest):
    """The oldest versions that we allow are tried on the oldest Python, where all have wheels."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    needs = project["dependencies"] + project["optional-dependencies"]["proxy"]
    if is_oldest and sys.version_info < (3, 12):
        return [need.replace(">=", "==") for need in needs]
    return needs


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new git repository, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in (["init"], ["add", "."], [*author, "commit", "--message", "Test"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_base_install_and_then_the_server(repository, tmp_path, origin):
    location = f"git+{repository.as_uri()}"
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
        location = next(tmp_path.glob("*.whl")).as_uri()
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/logitsmith"
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--quiet",
        "--no-compile",
    ]

    run(*install, f"logitsmith @ {location}")
    assert not [name for name in ("torch", "llama_cpp", "fastapi") if (packages / name).exists()]
    assert (packages / "logitsmith/py.typed").exists()
    rules = ["--vocab", GPT2, "--ban", "Paris"]
    assert "␣Paris" in run(command, "explain", *rules, cwd=tmp_path)
    exported = json.loads(
        run(command, "export", *rules, "--to", "openai", "--allow-loss", cwd=tmp_path)
    )
    assert exported["logit_bias"]["6342"] == -100
    refused = subprocess.run(
        [command, "serve", "-m", SMOL], capture_output=True, text=True, check=False
    )
    assert refused.stderr.strip().endswith("pip install 'logitsmith[server]'")

    (tmp_path / "replies.txt").write_text("A tapestry.\nThe tapestry.\nIts tapestry.\n")
    assert run(command, "check", "--ban", "delve", "replies.txt", cwd=tmp_path) == ""
    line = [command, "overused", "--json", "replies.txt"]
    refused = subprocess.run(line, capture_output=True, text=True, check=False, cwd=tmp_path)
    assert refused.stderr.strip().endswith("pip install 'logitsmith[overused]'")
    forms = [command, "check", "--ban", "go", "--forms", "en", "replies.txt"]
    refused = subprocess.run(forms, capture_output=True, text=True, check=False, cwd=tmp_path)
    assert refused.stderr.strip().endswith("pip install 'logitsmith[forms]'")
    if origin == "wheel":  # their tables are large, so once is enough
        run(*install, "logitsmith[forms,overused]")  # as it advises, with no location
        assert run(*forms, cwd=tmp_path) == ""
        assert json.loads(run(*line, cwd=tmp_path))["overused"][0]["phrase"] == "tapestry"

    run(*install, "--only-binary", ":all:", *_for_the_proxy(is_oldest=origin == "git"))
    assert not (packages / "llama_cpp").exists()  # so it needs no compiler
    (rules := tmp_path / "rules.txt").write_text("cat\n")
    with (
        faking(kind="llamacpp", continues="bare") as fake,
        serving("--upstream", fake.url, "--rules", rules, command=command, cwd=tmp_path) as proxy,
    ):
        reply = proxy.ok(CHAT, messages=user("?"), temperature=0)
        assert reply["choices"][0]["message"]["content"] == "a dog."

    for built in Path(sysconfig.get_path("platlib")).glob("llama_cpp*"):  # saves compiling it again
        shutil.copytree(built, packages / built.name)
    run(*install, f"logitsmith[server] @ {location}")
    request = {"custom_id": "a", "url": CHAT, "body": {"messages": user(FRANCE), "max_tokens": 1}}
    (tmp_path / "in.jsonl").write_text(json.dumps(request))
    summary = run(command, "batch", "-m", SMOL, "--json", "in.jsonl", "out.jsonl", cwd=tmp_path)
    assert json.loads(summary)["answered"] == 1
    with serving("--model", SMOL, command=command, cwd=tmp_path) as server:
        assert "static/app.js" in server.get("/").text
        assert "javascript" in server.get("/static/app.js").headers["content-type"]
        reply = server.ok(
            CHAT, messages=user(FRANCE), temperature=0, max_tokens=9, bad_words=["Paris"]
        )
        assert reply["logitsmith"]["rewinds"]
        assert "Paris" not in reply["choices"][0]["message"]["content"]


def test_the_commands_of_the_dockerfile(tmp_path):
    """They run in a clean environment, since no image can be built where the tests run."""
    steps = defaultdict(list)
    for line in (ROOT / "Dockerfile").read_text(encoding="utf-8").splitlines():
        keyword, _, rest = line.partition(" ")
        steps[keyword].append(rest)
    (source := tmp_path / "source").mkdir()
    for copied in steps["COPY"]:
        *names, target = copied.split()
        run("cp", "-R", *(ROOT / name for name in names), source / target)
    run(sys.executable, "-m", "venv", tmp_path / "env")
    path = f"{tmp_path / 'env/bin'}{os.pathsep}{os.environ['PATH']}"
    for command in steps["RUN"]:
        run("sh", "-c", command, cwd=source, env=os.environ | {"PATH": path})

    given = dict(setting.split("=") for setting in steps["ENV"][0].split())
    environment = os.environ | given | {"PATH": path, "HOME": str(tmp_path)}
    program, *arguments = json.loads(steps["ENTRYPOINT"][0])
    health_check = json.loads(steps["HEALTHCHECK"][0].removeprefix("CMD "))
    assert (arguments, steps["USER"]) == (["serve"], ["65532:65532"])
    with (
        faking(continues=None) as fake,
        serving("--upstream", fake.url, command=program, env=environment) as proxy,
    ):
        environment["LOGITSMITH_PORT"] = str(proxy.base_url.port)
        run(*health_check, env=environment)
        rules = [{"action": "halt", "words": ["cat"], "value": "pet"}]
        reply = proxy.ok(CHAT, model="first", messages=user("?"), rules=rules, temperature=0)
        assert reply["choices"][0]["message"]["content"] == "a pet"
    assert subprocess.run(
        health_check, env=environment, capture_output=True, check=False
    ).returncode
