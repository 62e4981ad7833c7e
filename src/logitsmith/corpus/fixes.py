"""Makes replacements in a user's file, and keeps all else about it."""

import codecs
import os
import re
from collections.abc import Callable
from pathlib import Path

from logitsmith.atomic import atomic_write
from logitsmith.corpus.files import STANDARD_INPUT, holds_records, read_file
from logitsmith.errors import RequestError, listed, quote

_ENDINGS = (".md", ".markdown", ".txt", ".text")
_FOR_PROGRAMS = re.compile(
    r"(?:(?:\w+-)?(?:requirements|constraints)(?:[-_]\w+)?|cmake(?:lists|cache)|robots)\.txt"
)
_LINE_END = re.compile(r"\r\n|\r|\n")
# Python's codecs of these names write this machine's byte order, whichever a file had.
_BIG_ENDIAN_MARKS = {"UTF-16": codecs.BOM_UTF16_BE, "UTF-32": codecs.BOM_UTF32_BE}


def check_fixable(path: str) -> None:
    """Refuses a file in whose format prose cannot be told from the rest."""
    if path == STANDARD_INPUT:
        raise RequestError("--fix writes to files. Name one.")
    name = Path(os.path.realpath(path)).name.lower()  # a link may lead to another kind of file
    if _FOR_PROGRAMS.fullmatch(name):
        raise RequestError(
            f"{path} is for a program to read, so nothing was changed. Leave it out."
        )
    if not name.endswith(_ENDINGS):
        raise RequestError(
            f"--fix cannot tell prose from the rest of {path}, so nothing was changed. It takes "
            f"Markdown and plain text: {listed(_ENDINGS)}."
        )


def fix_file(path: str, edit: Callable[[str], str], encoding: str | None) -> bool:
    """Writes a file's text back as `edit` leaves it, in one step. Returns whether it changed."""
    data, text, codec = read_file(path, encoding)
    if holds_records(path, text):
        raise RequestError(f"{path} seems to hold JSON records, which --fix does not edit.")
    if codec in _BIG_ENDIAN_MARKS and data.startswith(_BIG_ENDIAN_MARKS[codec]):
        codec += "-BE"
        text = data.decode(codec)
    elif codec == "ascii":
        codec = "utf-8"
    preamble = text.removesuffix(text.lstrip("\ufeff"))
    line_ends = set(_LINE_END.findall(text))
    line_end = line_ends.pop() if len(line_ends) == 1 else "\n"
    body = text[len(preamble) :].replace(line_end, "\n")
    edited = edit(body)
    if edited == body:
        return False
    if not os.access(path, os.W_OK):
        raise RequestError(f"{path} is read-only, so it is unchanged. Make it writable.")
    if Path(path).stat().st_nlink > 1:
        cause = f"{path} has other hard links, which would keep the old text, so it is unchanged"
        raise RequestError(f"{cause}. Fix a copy of it.")
    try:
        written = (preamble + edited.replace("\n", line_end)).encode(codec)
    except UnicodeEncodeError as error:
        character = quote(error.object[error.start])
        message = f"{path} is in {codec}, which has no {character}, so it is unchanged."
        raise RequestError(f"{message} Save it as UTF-8.") from None
    try:
        with atomic_write(Path(path)) as draft:
            draft.write_bytes(written)
    except OSError as error:
        raise RequestError(f"Cannot write {path}: {error.strerror}. It is unchanged.") from error
    return True
