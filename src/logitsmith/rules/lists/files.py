"""Reads a file of rules: one that logitsmith saved, or a list from elsewhere."""

import csv
import logging
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import chardet

from logitsmith.errors import RequestError, quote, suggestion
from logitsmith.rules.lists import documents, doubts, lines
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.formats import FORMATS
from logitsmith.rules.rule import SELECTORS, Rule

_LOG = logging.getLogger("logitsmith")
_UTFS = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", *_UTFS, "cp1252"]
_NAME_ENCODING = "save it as UTF-8, or name its encoding with --encoding (in Python, encoding=)"
_FORMATTED = re.compile(r"(?i)\s*(?:\{\\rtf|%PDF-|<!doctype html|<\?xml)")
_VERBS = {"ban": "bans", "only": "allows only", "add": "biases", "scale": "scales", "set": "sets"}
_NOUNS = {"ids": "token id", "words": "phrase", "regex": "pattern", "pieces": "verbatim text"}
_NOUNS |= {"token_regex": "token pattern", "chars": "character set", "classes": "character set"}


class Reading(NamedTuple):
    """A file's rules, a line that says how it was read, and the doubts about that."""

    rules: tuple[Rule, ...]
    summary: str
    warnings: list[str]


def read(path: Path, format: str | None = None, encoding: str | None = None) -> tuple[Rule, ...]:
    """Returns a file's rules, and logs how it was read."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}.") from error
    reading = parse(data, path.name, format, encoding)
    _LOG.info("%s", reading.summary)
    for warning in reading.warnings:
        _LOG.warning("%s: %s", path.name, warning)
    return reading.rules


def parse(
    data: bytes, name: str, format: str | None = None, encoding: str | None = None
) -> Reading:
    """Reads a file's content. Its `name` tells only whether it is a spreadsheet's."""
    if format is not None and format not in FORMATS:
        raise RequestError(
            f"There is no list format {quote(format)}. {suggestion(format, FORMATS)}"
        )
    collector = Collector()
    try:
        # A named encoding is meant for the lists, not for a saved file that is given beside them.
        text, encoding = _decode(collector, data, None if data[:10] == b'{"version"' else encoding)
        if format not in ("lines", "regexes"):
            text = lines.without_wrapping(text)
        if format != "lines":
            text = lines.without_comments(collector, text)
        is_sheet = name.lower().endswith((".csv", ".tsv"))
        document = documents.read_document(collector, text, format)
        found = document or lines.read_text(collector, text, format, is_sheet)
        if format not in (None, found) and not collector.is_saved_file:
            raise RequestError(f"it holds {FORMATS[found]} ({found}), not the format {format}.")
    except (RequestError, csv.Error) as error:
        raise RequestError(f"{name}: {error}", code=getattr(error, "code", None)) from None
    if format != "lines" and found != "vale":
        doubts.note(collector, is_json=bool(document))
    if not (rules := collector.finish(name)) and found != "rules":
        collector.warnings.append("It has no entries.")
    summary = f"Read {name} as {FORMATS[found]} ({found}, {encoding}): {_effects(rules)}."
    return Reading(rules, summary, collector.warnings)


def _decode(collector: Collector, data: bytes, named: str | None) -> tuple[str, str]:
    """Returns the text with plain line ends, and the name of its encoding."""
    found = (
        named
        or chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    )
    try:
        text = data.decode(found or "")
    except (LookupError, TypeError, ValueError):
        what = f"text in {quote(named)}" if named else "text in a UTF or in Windows-1252"
        raise RequestError(
            f"it is not {what}. If it is plain text or CSV, {_NAME_ENCODING}."
        ) from None
    if _FORMATTED.match(text) or "\0" in text:
        raise RequestError("it is a formatted document. Save the list as plain text or CSV.")
    encoding = str(found).upper().replace("ASCII", "UTF-8").removesuffix("-SIG")
    if not (named or encoding.startswith("UTF") or text.isascii()):
        word = next(word for word in re.split("[ \t\r\n]", text) if not word.isascii())
        encoding, fix = str(found), f"If that is wrong, {_NAME_ENCODING}."
        collector.warnings.append(f"It was read as {found}, which gives {quote(word)}. {fix}")
    ends = r"\r\n?" if re.search(r'[\n\r"]', text.strip()) else r"\r\n?|[\v\f\x85\u2028\u2029]"
    return re.sub(ends, "\n", re.sub("(?m)^\ufeff+", "", text)), encoding


def _effects(rules: tuple[Rule, ...]) -> str:
    counts: Counter[tuple[str, str]] = Counter()
    for rule in rules:
        for selector in SELECTORS:
            if entries := getattr(rule, selector):
                counts[rule.action, _NOUNS.get(selector, selector[:-1])] += len(entries)
    parts = (f"{_VERBS[a]} {n:,} {noun}{'s' * (n != 1)}" for (a, noun), n in counts.items())
    return ", ".join(parts) or "no rules"
