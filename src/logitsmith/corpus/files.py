"""Reads users' texts: a plain file is one passage, and a file of JSON records holds many."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from logitsmith.corpus.records import CorpusRecord, read_record
from logitsmith.errors import RequestError, quote
from logitsmith.text.charsets import USE_UTF8, decode

MOST_BYTES = 32 << 20
STANDARD_INPUT = "-"

_LOG = logging.getLogger("logitsmith")
_FORMATTED = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf")  # Word's and others'
_BYTE_ORDER_MARKS = re.compile(rb"\A(?:\xef\xbb\xbf)+")
_JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
_PLAIN_ENDINGS = (".md", ".markdown", ".rst", ".tex")
_LIKE_RECORDS = re.compile(r'\s*(?:\[\s*)*\{\s*"')
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")


class CorpusPassage(NamedTuple):
    """A text that stands alone.

    Attributes:
        text: With "\\n" for every kind of line end.
        line: The line of its record, or None if it is the whole file.
        prompt: What it answers, if its record says.
        custom_id: Its request's, if it comes from a batch.
    """

    text: str
    line: int | None = None
    prompt: str = ""
    custom_id: str | None = None


def name_of(path: str) -> str:
    return "<stdin>" if path == STANDARD_INPUT else path


class TextFile(NamedTuple):
    """A file's bytes, and their text in the encoding of that name."""

    data: bytes
    text: str
    encoding: str


def read_text(path: str, encoding: str | None = None) -> str:
    """Returns a file's text with plain line ends, or that of standard input for "-"."""
    # Line ends are changed in bytes, since one emoji makes each copy of a str four times as large.
    return (
        _in_utf8(path, encoding)
        .replace(b"\r\n", b"\n")
        .replace(b"\r", b"\n")
        .decode(errors="surrogatepass")
    )


def _in_utf8(path: str, encoding: str | None) -> bytes:
    data, text, read_as = read_file(path, encoding)
    is_guess = not (read_as.startswith("UTF") or encoding or text.isascii())
    if is_guess:
        example = next(word for word in re.split("[ \t\r\n]", text) if not word.isascii())
        message = "warning: %s was read as %s, which gives %s. If that is wrong, %s."
        _LOG.warning(message, name_of(path), read_as, quote(example), USE_UTF8)
    if not read_as.startswith("UTF-8"):
        data = text.encode(errors="surrogatepass")
    return _BYTE_ORDER_MARKS.sub(b"", data)


def read_file(path: str, encoding: str | None) -> TextFile:
    """Refuses a file that is too large, or is no text."""
    try:
        if path == STANDARD_INPUT:
            data = sys.stdin.buffer.read(MOST_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MOST_BYTES + 1)
    except OSError as error:
        fix = " Name the files in it." if isinstance(error, IsADirectoryError) else ""
        raise RequestError(f"Cannot read {path}: {error.strerror}.{fix}") from error
    try:
        if len(data) > MOST_BYTES:
            raise RequestError(f"it is over the limit of {MOST_BYTES >> 20} MiB. Split it.")
        if data.startswith(_FORMATTED):
            raise RequestError("it is a formatted document or an archive. Save it as plain text.")
        text, read_as = decode(data, encoding, "a text")
    except RequestError as error:
        raise RequestError(f"{name_of(path)}: {error}") from None
    return TextFile(data, text, read_as)


def read_passages(
    path: str, encoding: str | None = None, field: str | None = None
) -> list[CorpusPassage]:
    """Returns a plain file's text, or the replies in a file of records.

    Args:
        path: The file, or "-".
        encoding: For a file that is in no UTF.
        field: The key that holds the text in each record, where it is not a usual one.
    """
    text = read_text(path, encoding)
    if not text or text.isspace():
        _LOG.warning("warning: %s is empty.", name_of(path))
    records = _records(path, text, field)
    if not records:
        return [CorpusPassage(text)]
    passages = [
        CorpusPassage(
            text=_with_plain_line_ends(reply),
            line=line,
            prompt=record.prompt,
            custom_id=record.custom_id,
        )
        for line, record in records
        for reply in record.replies
    ]
    if not passages:
        raise RequestError(
            f"{name_of(path)}: no record holds a reply. Name the key of the text with --field."
        )
    if empty := [line for line, record in records if not record.replies]:
        message = "warning: %s: %s of its records hold no reply, the first on line %s."
        _LOG.warning(message, name_of(path), f"{len(empty):,}", empty[0])
    return passages


def read_prompts(path: str, encoding: str | None = None) -> list[CorpusPassage]:
    """Returns a plain file's text, or the prompts in a file of records, such as a batch's input."""
    text = read_text(path, encoding)
    records = _records(path, text, field=None)
    if not records:
        return [CorpusPassage(text)]
    prompts = []
    for line, record in records:
        prompt = record.prompt or "\n".join(record.replies)
        prompts.append(CorpusPassage(text=prompt, line=line, custom_id=record.custom_id))
    if not any(prompt.text for prompt in prompts):
        raise RequestError(f"{name_of(path)}: no record holds a prompt. Give them as plain text.")
    return prompts


def holds_records(path: str, text: str) -> bool:
    """Whether a file is JSON, by its name or else by its beginning."""
    name = path.lower()
    if name.endswith(_PLAIN_ENDINGS):
        return False
    return name.endswith(_JSON_ENDINGS) or bool(_LIKE_RECORDS.match(text))


def _records(path: str, text: str, field: str | None) -> list[tuple[int, CorpusRecord]]:
    """Returns each record with its line's number, and none if the text is plain."""
    if not holds_records(path, text):
        return []
    try:
        return [(line, read_record(value, field)) for line, value in _values(text)]
    except (ValueError, RecursionError) as error:
        raise RequestError(
            f"{name_of(path)} seems to hold JSON records, but does not parse ({error}). Mend it, "
            "or if it is plain text, give it the ending .md."
        ) from None


def _values(text: str) -> Iterator[tuple[int, object]]:
    """Yields each value of JSON Lines with its line, also if they are indented or in an array."""
    decoder = json.JSONDecoder()
    line = 1
    previous_start = 0
    end = 0
    while True:
        gap = _BETWEEN_RECORDS.match(text, end)
        if gap is None or gap.end() == len(text):
            return
        start = gap.end()
        value, end = decoder.raw_decode(text, start)
        line += text.count("\n", previous_start, start)
        previous_start = start
        yield line, value


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
