import json
from contextlib import closing

import pytest

from logitsmith.server.audit.log_file import AuditLog
from logitsmith.server.audit.recorder import Recorder

from support.servers import until


@pytest.fixture
def recorder(tmp_path):
    """One with texts. Its `lines(count)` waits for so many, and returns them."""
    path = tmp_path / "audit.jsonl"

    def lines(count=1):
        until(lambda: path.read_text().count("\n") >= count)
        return [json.loads(line) for line in path.read_text().splitlines()]

    with closing(Recorder(AuditLog(path), with_text=True)) as opened:
        opened.lines = lines
        yield opened
