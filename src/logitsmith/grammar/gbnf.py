"""Translates GBNF into llguidance's Lark.

llguidance's own converter refuses nested repeats and \\u escapes. It also splits every grammar
into greedy lexemes, after which `word "s"` can never end; here only recursion forces that.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from logitsmith.errors import RequestError, quote

_NAME = r"[A-Za-z0-9_-]+"
_PART = re.compile(
    rf"""(?sx) (?P<skip>\s+|\#[^\n]*) | (?P<head>{_NAME})\s*::= | (?P<name>{_NAME})
    | "(?P<literal>(?:[^"\\]|\\.)*+)" | \[(?P<set>(?:[^\]\\]|\\.)*+)\]
    | (?P<repeat>[*+?]|\{{\s*[0-9]{{1,9}}\s*(?:,\s*[0-9]{{0,9}}\s*)?\}})
    | (?P<sign>[()|.]) | (?P<other>.)"""
)
_CHARACTER = re.compile(r"(?s)\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\?.")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DEEPEST = 100  # rules within rules; llguidance follows them on the native stack


class _Part(NamedTuple):
    """One piece of a rule's body."""

    kind: str  # the name of the group of `_PART` that matched it
    text: str


def to_lark(gbnf: str) -> str:
    """Returns an equal grammar in Lark, or raises `RequestError` if the text is not GBNF."""
    rules = _parse_rules(gbnf)
    regular = _regular_rules(rules)
    names = {}
    for number, name in enumerate(rules):
        # In Lark, a name in capitals makes a rule a lexeme.
        names[name] = f"R{number}" if name in regular else f"r{number}"
    lines = [f"start: {names['root']}"]
    for name, parts in rules.items():
        lines.append(f"{names[name]}: {_body(name, parts, names)}")
    return "\n".join(lines)


def _parse_rules(gbnf: str) -> dict[str, list[_Part]]:
    rules: dict[str, list[_Part]] = {}
    current: list[_Part] | None = None
    for found in _PART.finditer(gbnf):
        kind = str(found.lastgroup)
        if kind == "skip":
            continue
        if kind == "head":
            current = []
            rules[found[kind]] = current
        elif current is None or kind == "other":
            line = gbnf.count("\n", 0, found.start()) + 1
            excerpt = gbnf[found.start() : found.start() + 20]
            raise _invalid(f"line {line} goes wrong at {quote(excerpt)}")
        else:
            current.append(_Part(kind, found[kind]))
    used = ["root"]
    for parts in rules.values():
        used += _names_in(parts)
    for name in used:
        if name not in rules:
            raise _invalid(f"it has no rule {quote(name)}")
    return rules


def _names_in(parts: list[_Part]) -> list[str]:
    return [part.text for part in parts if part.kind == "name"]


def _regular_rules(rules: dict[str, list[_Part]]) -> set[str]:
    """Returns the rules that reach no recursion. Each can be one exact and quick lexeme."""
    sorter = TopologicalSorter({name: set(_names_in(parts)) for name, parts in rules.items()})
    regular: set[str] = set()
    with suppress(CycleError):  # the rules outside the cycles can still be taken
        sorter.prepare()
    for _ in range(_DEEPEST):
        ready = sorter.get_ready()
        regular.update(ready)
        sorter.done(*ready)
    return regular


def _body(name: str, parts: list[_Part], names: dict[str, str]) -> str:
    """Translates one rule's body. `names` has each rule's name in Lark."""
    groups: list[list[str]] = [[]]  # the items of the body, and of each bracket that is open
    for kind, text in parts:
        items = groups[-1]
        if kind == "repeat":
            if not items or items[-1] == "|":
                raise _invalid(f"in {quote(name)}, {text} follows nothing")
            items[-1] = _repeated(items[-1], "".join(text.split()))
        elif (kind, text) == ("sign", "("):
            groups.append([])
        elif (kind, text) == ("sign", ")") and len(groups) > 1:
            groups.pop()
            groups[-1].append(f"({_joined(items)})")
        else:
            items.append(_atom(name, kind, text, names))
        if len(groups) > _DEEPEST:
            break
    if len(groups) > 1:
        raise _invalid(f"in {quote(name)}, a bracket is not closed or is nested too deeply")
    return _joined(groups[0])


def _atom(rule: str, kind: str, text: str, names: dict[str, str]) -> str:
    if kind == "name":
        return names[text]
    if kind == "literal":
        characters = [_unescaped(written) for written in _CHARACTER.findall(text)]
        return json.dumps("".join(characters), ensure_ascii=False)
    if kind == "set":
        return f"/[{''.join(_set_members(text))}]/"
    if text == ")":
        raise _invalid(f"in {quote(rule)}, a bracket closes that was not opened")
    return "/(?s:.)/" if text == "." else text


def _set_members(text: str) -> Iterator[str]:
    """Translates the inside of a set such as [^a-z], and writes each character by its code."""
    if text.startswith("^"):
        yield "^"
    written = _CHARACTER.findall(text.removeprefix("^"))
    first_free = 0  # the first position that no range has taken
    for position, character in enumerate(written):
        if character == "-" and first_free < position < len(written) - 1:
            first_free = position + 2
            yield "-"
        else:
            yield f"\\x{{{ord(_unescaped(character)):x}}}"


def _unescaped(written: str) -> str:
    """Returns the character that a plain one or an escape stands for."""
    if len(written) == 1:
        return written
    if len(written) == 2:
        escaped = written[1]
        if escaped.isalnum() and escaped not in _ESCAPES:
            raise _invalid(f"{written} is not one of its escapes; write a set such as [0-9]")
        return _ESCAPES.get(escaped, escaped)
    code = int(written[2:], 16)
    if code > 0x10FFFF or 0xD800 <= code < 0xE000:
        raise _invalid(f"{written} is not a character")
    return chr(code)


def _repeated(item: str, repeat: str) -> str:
    """Adds a repeat to an item. One that has a repeat already needs brackets."""
    if item[-1] not in "*+?}":
        return item + repeat
    if item.startswith("(" * _DEEPEST):
        raise _invalid("its repeats are nested too deeply")
    return f"({item}){repeat}"


def _joined(items: list[str]) -> str:
    """Joins a group's items, and writes each empty alternative as the empty text."""
    spelt = []
    for previous, item in pairwise(["|", *items, "|"]):
        if previous == "|" and item == "|":
            spelt.append('""')
        spelt.append(item)
    return " ".join(spelt[:-1])  # without the bar that was added at the end


def _invalid(reason: str) -> RequestError:
    return RequestError(f"this is not GBNF with a `root ::=` rule: {reason}.")
