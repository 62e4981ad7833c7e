"""Lists of plain text: an entry a line, entries between commas, or patterns."""

import csv
import re

from logitsmith.errors import listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists import frontends
from logitsmith.rules.lists.cells import heading_of, is_title, unquoted
from logitsmith.rules.lists.collector import Collector, ambiguous

Line = tuple[str, str]  # its place and its text

OTHER_ENDS = r"[\v\f\x85\u2028\u2029]"  # of lines, from word processors

_REGEX_SYNTAX = re.compile(
    r"\(\?[a-z:=!<]|\\[bdswpDSW]|\[\^|\]?\{\d+,\d*\}|\.[*+]|\][*+]|\(\w+\||^/.+/[gimsuy]+,?$"
)
_IN_QUOTES = re.compile(r"""(r?)(["'])(.*)\2\s*,?""")
_IN_SLASHES = re.compile(r"/(.+)/([dgimsuy]*),?")
_IN_CODE = re.compile(r"""(["']).*\1\s*,""")
_BULLET = re.compile(r"(?:[-*•]|\d{1,5}[.)])\s+(?:\[[ xX]\]\s+)?")
# These also begin real phrases, so they count only where most lines have one.
_ANY_BULLET = re.compile(
    rf"{_BULLET.pattern}|(?:[+–—·\u2190-\u2bff🚫]\ufe0f?|[a-z]\))\s+(?=\S)|•"
    r"|\d{1,5}[.)](?=[^\W\d]{2})"
)
_CELL_NAME = re.compile(r"(?i:names?|column ?1)|[0x]")  # what programs call a lone column
_COMMENT = re.compile(r"(?m)^[ \t]*(?:#+|//) +[^\s+\d-].*")
# Excel's hint, a chat's code fence, and the name that code gives a list.
_WRAPPING = re.compile(r"(?m)\Asep=.$|^```\w*[ \t]*$|^(?:\w+ )?\w+ *= *(?=[\[{]\s*[\"'\[])")
_SEPARATORS = "\t;,，、"


def numbered(text: str) -> list[Line]:
    """Without the blank lines."""
    lines = enumerate(text.split("\n"), 1)
    return [(f"line {number}", line.strip()) for number, line in lines if line.strip()]


def without_comments(collector: Collector, text: str) -> str:
    """Also without code fences. They become blank lines, so that the others keep their numbers."""
    if comment := _COMMENT.search(text):
        line = text.count("\n", 0, comment.start()) + 1
        collector.skip(f"line {line}", comment[0].strip(), "a comment, and any others like it")
    return _WRAPPING.sub("", _COMMENT.sub("", text))


def are_regexes(lines: list[Line], otherwise: str) -> bool:
    patterns = [line for line in lines if _REGEX_SYNTAX.search(line[1])]
    if patterns and 2 * len(patterns) <= len(lines):
        place, text = patterns[0]
        raise ambiguous(place, f"{quote(text)} looks like a pattern", "regexes", otherwise)
    return bool(patterns)


def read_regexes(collector: Collector, lines: list[Line]) -> None:
    """antislop's look like JSON strings, but their backslashes are the pattern's own."""
    for place, line in lines:
        if line not in ("[", "]"):
            collector.add(place, "regex", _pattern(line))


def _pattern(line: str) -> str:
    """Out of its quotes, or out of JavaScript's slashes."""
    if slashed := _IN_SLASHES.fullmatch(line):
        flags = "".join(flag for flag in slashed[2] if flag in "ims")
        return f"(?{flags}){slashed[1]}" if flags else slashed[1]
    if not (quoted := _IN_QUOTES.fullmatch(line)):
        return line
    is_escaped = not quoted[1] and "\\" not in quoted[3].replace("\\\\", "")
    return quoted[3].replace("\\\\", "\\") if is_escaped else quoted[3]


def read_separated(collector: Collector, lines: list[Line], *, may_be_prose: bool) -> None:
    separator, entries = _separator(lines), []
    for place, line in lines:
        title, colon, rest = line.partition(":")
        if colon and is_title(title):
            collector.skip(place, title, "a title")
            line = rest
        entries += [(place, entry) for entry in _split(line, separator)]
    if may_be_prose and entries[2:] and not any(text.endswith(".") for _, text in entries[:-1]):
        place, last = entries[-1]  # of a sentence: "delve, realm, and embark."
        if (bare := re.sub(r"^(?:and|or) |(?<=\w\w)\.$", "", last)) != last:
            entries[-1] = place, unquoted(bare)
            collector.warnings.append(f"Read the last entry, {quote(last)}, as {quote(bare)}.")
    for place, entry in paced(entries, 1024):
        collector.add(place, "words", entry)


def read_plain(collector: Collector, lines: list[Line], *, is_csv: bool) -> str:
    """Tells the formats of text apart, and returns the one that it found."""
    if len(lines) > 1 and heading_of(lines[0][1]) == "token ids":
        for place, text in paced(lines[1:], 1024):
            collector.add(place, "ids", frontends.as_id(_single_cell(text)))
        return "lines"
    lines = _without_decoration(collector, lines, is_csv)
    texts = [text for _, text in lines]
    # A spreadsheet quotes a cell only for what it holds, or else quotes them all.
    quoted = [t for t in texts if frontends.QUOTED.fullmatch(t) and not re.search('[,;"]', t[1:-1])]
    is_code = any(_IN_CODE.fullmatch(text) for text in texts)
    has_ids = any(map(frontends.ID_LIST.fullmatch, texts))
    if has_ids or (quoted and not is_csv and not is_code):
        if not has_ids:
            collector.warnings.append(
                f"As in SillyTavern, quotes ban a text inside words too: {listed(quoted, 3)}."
            )
        frontends.read_ban_box(collector, lines)
        return "sillytavern"
    if _are_separated(lines):
        read_separated(collector, lines, may_be_prose=True)
        return "commas"
    is_padded = all(text[-1] in ",;" for text in texts)
    for place, text in paced(lines, 1024):
        if text.strip(",;") or not is_padded:
            collector.add(place, "words", _single_cell(text))
    return "lines"


def _without_decoration(collector: Collector, lines: list[Line], is_csv: bool) -> list[Line]:
    top = [_single_cell(text) for _, text in lines[: min(4, len(lines) - 1)]]
    colons_are_rare = 2 * sum(text.endswith(":") for _, text in lines) <= len(lines)
    titles = [is_title(t) or (colons_are_rare and t.endswith(":") and " " in t) for t in top]
    if is_csv and top and _CELL_NAME.fullmatch(top[0]) and not lines[1][1].isdecimal():
        titles[0] = True
    # In a spreadsheet, whatever stands above the header is a title.
    count = titles.index(True) if is_csv and any(titles) else 0
    for is_heading, text in zip(titles[count:], top[count:], strict=True):
        count += is_heading
        if not is_heading or " " not in text:  # only a title can have a header below it
            break
    for line in lines[:count]:
        collector.skip(*line, "a title; the format `lines` would keep it")
    return _without_bullets(collector, lines[count:])


def _without_bullets(collector: Collector, lines: list[Line]) -> list[Line]:
    is_bulleted = 2 * sum(bool(_ANY_BULLET.match(text)) for _, text in lines) > len(lines)
    bullet = _ANY_BULLET if is_bulleted else _BULLET
    if lines[2:] and all(text.startswith(f"{n} ") for n, (_, text) in enumerate(lines, 1)):
        bullet = re.compile(r"\d+\s+")
    bullets = [bool(bullet.match(text)) for _, text in lines]
    if sum(bullets) < min(2, len(lines)):
        return lines
    if doubtful := [text for _, text in lines if bullet.match(text) and not _BULLET.match(text)]:
        collector.warnings.append(
            f"Took a bullet or number off {listed(doubtful, 3)}; the format `lines` would keep it."
        )
    entries = []
    for at, (place, text) in enumerate(lines):
        if not bullets[at] and bullets[at + 1 : at + 2] == [True] and (not at or text[-1] == ":"):
            collector.skip(place, text, "a heading")
        else:
            entries.append((place, bullet.sub("", text, count=1) if bullets[at] else text))
    return entries


def _are_separated(lines: list[Line]) -> bool:
    separator = _separator(lines)
    rows = [(place, text, _split(text, separator)) for place, text in paced(lines, 1024)]
    several = [row for row in rows if len(row[2]) > 1]
    if not several:
        return False
    if len(rows) == 1:
        cells = set(rows[0][2])
        if len(cells) > 2 or (len(cells) == 2 and not any(" " in cell for cell in cells)):
            return True
    elif all(text.endswith(separator) and len(parts) > 1 for _, text, parts in rows[:-1]):
        return True  # one long row, wrapped
    for place, text, parts in several:
        is_tight = separator == "\t" or re.search(rf"[^\W\d][{separator}][^\W\d]", text)
        are_words = not any(" " in part for part in parts)
        most = 2 if are_words or 2 * len(several) >= len(rows) else 4  # parts of one phrase
        if (
            len(several) == len(rows)
            or len(set(parts)) > most
            or (is_tight and separator.isascii())
        ):
            raise ambiguous(
                place, f"{quote(text)} could be one entry or several", "lines", "commas"
            )
    return False


def _separator(lines: list[Line]) -> str:
    text = "".join(re.sub('"[^"]*"', "", line) for _, line in lines)
    if "\t" in text or " | " in text:
        return "\t" if "\t" in text else "|"
    return max(_SEPARATORS, key=text.count)


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [unquoted(cell.strip()) for cell in cells if cell.strip()]


def _single_cell(line: str) -> str:
    """A spreadsheet pads a row with separators, and a list in code ends its lines with commas."""
    text = re.sub(r"^[,;]+(?=\S)|(?<=[^\s,;])\s*[,;][,;\s]*$", "", line)
    if (inner := unquoted(text)) != text:
        return inner.replace('""', '"')
    return "" if len(text) > 1 and not text.strip(',;" \t') else text
