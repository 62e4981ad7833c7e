"""Lists of plain text: an entry a line, entries between commas, or patterns."""

import csv
import re

from logitsmith.errors import listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.lists import frontends, tables
from logitsmith.rules.lists.collector import Collector, Line, ambiguous, as_id, numbered, unquoted
from logitsmith.rules.lists.numbers import MEANINGS

_REGEX_SYNTAX = re.compile(
    r"\(\?[a-z:=!<]|\\[bdswpDSW]|\[\^|\]?\{\d+,\d*\}|\.[*+](?!\*)|\][*+]|\(\w+\||^/.+/[gimsuy]+,?$"
)
_IN_QUOTES = re.compile(r"""(r?)(["'])(.*)\2\s*,?""")
_IN_SLASHES = re.compile(r"/(.+)/([dgimsuy]*),?")
_BULLET = re.compile(r"(?:(?:[-*+]|\d{1,5}[.)]|[a-z]\))\s+(?:\[[ xX]\]\s+)?|[•●○◦▪■‣⁃☐]\s*)(?=\S)")
_NUMBER = r"[-+−]?[0-9.,]{0,19}[0-9]"
_SPACED = re.compile(rf"^({_NUMBER})\s+(?!.*\d$)|(?<=\S)(?:\s*+[:=]\s*+|\s++)({_NUMBER}),?$")
_COMMENT = re.compile(r"(?m)^[ \t]*(?:#+|//) +[^\s+\d-].*")
_FENCED = re.compile(r"\s*(```\w*)[ \t]*\n(?:(?!```).*\n)+(```)\s*")
# Excel's hint at the separator, and the name that code gives a list.
_PREAMBLE = re.compile(r"""(?m)\Asep=.$|^(?:\w+ )?\w+ *= *(?=[\[{]\s*["'\[])""")


def without_wrapping(text: str) -> str:
    """Blanks a code fence around the whole text, and a preamble. Lines keep their numbers."""
    if fenced := _FENCED.fullmatch(text):
        text = text[: fenced.start(1)] + text[fenced.end(1) : fenced.start(2)]
    return _PREAMBLE.sub("", text, count=1)


def without_comments(collector: Collector, text: str) -> str:
    if comments := [comment.strip() for comment in _COMMENT.findall(text)]:
        collector.warnings.append(f"Skipped as comments: {listed(comments, 3)}.")
    return _COMMENT.sub("", text)


def read_text(collector: Collector, text: str, format: str | None, is_sheet: bool) -> str:
    """Reads any list that is not JSON, and returns the name of its format."""
    lines = numbered(text)
    if format == "lines":
        return _add_words(collector, lines, "lines")
    if format == "commas":
        return _add_words(collector, _separated(lines), "commas")
    if format == "vale" or (format is None and frontends.VALE_RULE.search(text)):
        frontends.read_vale(collector, text)
        return "vale"
    if format in (None, "kobold") and frontends.KOBOLD_SEPARATOR in text:
        frontends.read_kobold(collector, {"tokenbans": text.strip("\n")})
        return "kobold"
    if are_regexes(lines, format, "lines"):
        for place, line in paced(lines):
            collector.add(place, "regex", None if line in ("[", "]") else _pattern(line))
        return "regexes"
    has_bullets = sum(bool(_BULLET.match(line)) for _, line in lines) >= min(2, len(lines))
    has_ids = not has_bullets and any(frontends.ID_LIST.fullmatch(line) for _, line in lines)
    if format == "sillytavern" or has_ids:
        frontends.read_ban_box(collector, lines)
        return "sillytavern"
    if has_bullets:
        text = "\n".join(_without_bullet(line.strip()) for line in text.split("\n"))
    is_named = format in MEANINGS
    table = tables.find_table(text, is_sure=is_named, is_sheet=is_sheet)
    if table := table or _spaced_table(text, is_named):
        return tables.read_table(collector, table, format)
    return _read_plain(collector, text, is_sheet, quotes_are_syntax=is_sheet or has_bullets)


def are_regexes(lines: list[Line], format: str | None, otherwise: str) -> bool:
    """Whether the lines are patterns. Raises if only some of them look so."""
    patterns = [] if format else [line for line in lines if _REGEX_SYNTAX.search(line[1])]
    if patterns and 2 * len(patterns) <= len(lines):
        place, text = patterns[0]
        raise ambiguous(place, f"{quote(text)} looks like a pattern", "regexes", otherwise)
    return bool(patterns) or format == "regexes"


def _pattern(line: str) -> str:
    """Takes off quotes or JavaScript's slashes. A lone backslash is the pattern's own."""
    if slashed := _IN_SLASHES.fullmatch(line):
        flags = "".join(flag for flag in slashed[2] if flag in "ims")
        return f"(?{flags}){slashed[1]}" if flags else slashed[1]
    if not (quoted := _IN_QUOTES.fullmatch(line)):
        return line
    is_escaped = not quoted[1] and "\\" not in quoted[3].replace("\\\\", "")
    return quoted[3].replace("\\\\", "\\") if is_escaped else quoted[3]


def _without_bullet(line: str) -> str:
    return line[bullet.end() :] if (bullet := _BULLET.match(line)) else line


def _spaced_table(text: str, is_named: bool) -> tables.Table | None:
    """Reads lines such as "delve: -5" or "12 delve", where they cannot be phrases as they stand."""
    lines = numbered(text)
    having = [line for line in paced(lines, 1024) if _SPACED.search(line[1])]
    has_negative = any(re.search(r"(?:^|[\s:=])[-−]\d", line) for _, line in having)
    if is_named or (has_negative and having == lines):
        tabbed = (_SPACED.sub(r"\1\t\2", line.strip(), count=1) for line in text.split("\n"))
        return tables.find_table("\n".join(tabbed), is_sure=True, is_sheet=False)
    if has_negative or len(having) > max(1, len(lines) // 2):
        cause = f"{quote(having[0][1])} could be a phrase, or a phrase and a number"
        raise ambiguous(having[0][0], cause, "lines", *MEANINGS)
    return None


def _read_plain(collector: Collector, text: str, is_sheet: bool, *, quotes_are_syntax: bool) -> str:
    lines = numbered(text)
    if lines[2:] and text.lstrip().split("\n")[1].strip(" ,;\t") == "" and " " in lines[0][1]:
        collector.may_be_title(lines[0][1])
    quoted = [
        line
        for _, line in lines
        if frontends.QUOTED.fullmatch(line) and not re.search('[,;"]', line[1:-1])
    ]
    if _are_separated(lines):
        entries, found = _separated(lines), "commas"
    elif quoted and not quotes_are_syntax:
        collector.warnings.append(
            f"As in SillyTavern, quotes ban a text inside words too: {listed(quoted, 3)}."
        )
        frontends.read_ban_box(collector, lines)
        return "sillytavern"
    else:
        entries, found = [(place, unquoted(line)) for place, line in lines], "lines"
    heading = entries[0][1].lower().replace("_", " ") if entries[1:] else ""
    if heading in ("token id", "token ids"):
        for place, entry in paced(entries[1:], 1024):
            collector.add(place, "ids", as_id(entry))
        return "lines"
    if (
        is_sheet
        and heading in ("word", "words", "phrase", "phrases")
        and entries[0][0] != entries[1][0]
    ):
        collector.skip(*entries.pop(0), "the header; the format `lines` would keep it")
    return _add_words(collector, entries, found)


def _add_words(collector: Collector, entries: list[Line], format: str) -> str:
    for place, entry in paced(entries, 1024):
        collector.add(place, "words", entry)
    return format


def _are_separated(lines: list[Line]) -> bool:
    """Whether commas or the like separate entries. Raises if they might, or might be in one."""
    separator = _separator(lines)
    rows = [(place, text, _split(text, separator)) for place, text in paced(lines, 1024)]
    if lines[1:] and all(text.endswith(separator) for _, text in lines[:-1]):
        return True
    several = [row for row in rows if len(row[2]) > 1]
    for place, text, parts in several:
        are_words, count = not any(" " in part for part in parts), len({p.lower() for p in parts})
        if len(rows) == 1 and (count > 2 or (count == 2 and are_words)):
            return True
        is_tight = separator == "\t" or re.search(r"[^\W\d][,;|][^\W\d]", text)
        most = 2 if are_words or 2 * len(several) >= len(rows) else 4  # parts of one phrase
        if len(several) == len(rows) or count > most or is_tight:
            cause = f"{quote(text)} could be one entry or several"
            raise ambiguous(place, cause, "lines", "commas")
    return False


def _separated(lines: list[Line]) -> list[Line]:
    separator = _separator(lines)
    return [(place, entry) for place, line in lines for entry in _split(line, separator)]


def _separator(lines: list[Line]) -> str:
    text = "\n".join(re.sub('"[^"]*"', "", line) for _, line in lines)
    text = re.sub(r"<\||\|>", "", text)  # the bars of <|im_end|> separate nothing
    return "\t" if "\t" in text else max("|;,，、" if "|" in text else ";,，、", key=text.count)


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [unquoted(cell.strip()) for cell in cells if cell.strip()]
