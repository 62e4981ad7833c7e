import subprocess
import sys
from pathlib import Path

from support.oracle import has_phrase

ROOT = Path(__file__).parents[2]


def run_example(name, *arguments):
    return subprocess.check_output(
        [sys.executable, ROOT / "examples" / name, *arguments], text=True
    )


def assert_keeps_the_rules(output):
    assert "capital of France" in output
    assert not has_phrase(output, "Paris", word=False)
