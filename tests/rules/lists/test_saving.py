"""`Rules.save` replaces nothing but a regular file."""

import json
import os

import pytest

from logitsmith import RequestError, Rules

RULES = Rules().ban(words=["delve"])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        RULES.save(pipe)
        assert pipe.is_fifo()
        assert json.load(reader)["rules"] == RULES.to_json()


def test_a_link_that_loops_is_refused(tmp_path):
    (link := tmp_path / "rules.json").symlink_to(link.name)
    with pytest.raises(RequestError, match="Cannot write"):
        RULES.save(link)
    assert link.is_symlink()
