import json

import pytest


@pytest.fixture
def save(tmp_path):
    """Writes a text, or rules as JSON, and returns the file's path."""

    def save(name, content):
        path = tmp_path / name
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    return save
