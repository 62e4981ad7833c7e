"""Reads saved rules."""

import json
from pathlib import Path

from logitsmith.errors import RequestError
from logitsmith.rules.rule import Rule, parse_rules

VERSION = 1


def read(path: Path, format: str | None = None) -> tuple[Rule, ...]:
    try:
        saved = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RequestError(f"Cannot read {path}: {error}.") from error
    if not isinstance(saved, dict) or saved.get("version") != VERSION:
        raise RequestError(f'{path} is not a rules file: {{"version": 1, "rules": [...]}}.')
    return parse_rules(saved.get("rules"), path.name)
