import io
import json
import logging
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from logitsmith.backends.local.backend import LocalBackend
from logitsmith.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, caplog):
    """Runs the command in this process, in an empty folder. `err` ends with what was logged."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["logitsmith", *map(str, arguments)])
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin.encode())))
        )
        caplog.clear()
        with caplog.at_level(logging.INFO, "logitsmith"), pytest.raises(SystemExit) as exited:
            main()
        out, err = capsys.readouterr()
        err += "".join(f"{message}\n" for message in caplog.messages)
        return SimpleNamespace(
            code=exited.value.code, out=out, err=err, json=lambda: json.loads(out)
        )

    return run


@pytest.fixture
def write(tmp_path):
    """Writes bytes, a text, or a list as JSON Lines, and returns the file's name."""

    def write(name, content):
        if isinstance(content, list):
            content = "".join(f"{v if isinstance(v, str) else json.dumps(v)}\n" for v in content)
        Path(tmp_path, name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def use(monkeypatch):
    """Makes the commands run on a model of the test's, which they then leave open."""

    def use(model):
        monkeypatch.setattr(model._backend, "close", lambda: None)
        monkeypatch.setattr(LocalBackend, "load", lambda *_: model._backend)
        monkeypatch.setenv("LOGITSMITH_MODEL", "any")

    return use
