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

Part = tuple[str, str]  # its kind and its text


def to_lark(gbnf: str) -> str:
    rules = _rules(gbnf)
    regular = _regular(rules)
    names = {name: f"{'R' if name in regular else 'r'}{n}" for n, name in enumerate(rules)}
    lines = (f"{names[name]}: {_body(name, parts, names)}" for name, parts in rules.items())
    return "\n".join([f"start: {names['root']}", *lines])


def _rules(gbnf: str) -> dict[str, list[Part]]:
    rules: dict[str, list[Part]] = {}
    parts = None
    for found in _PART.finditer(gbnf):
        kind = str(found.lastgroup)
        if kind == "head":
            parts = rules[found[kind]] = []
        elif parts is not None and kind not in ("skip", "other"):
            parts.append((kind, found[kind]))
        elif kind != "skip":
            line = gbnf.count("\n", 0, found.start()) + 1
            raise _invalid(f"line {line} goes wrong at {quote(gbnf[found.start() :][:20])}")
    used = ["root", *(text for parts in rules.values() for kind, text in parts if kind == "name")]
    if missing := next((name for name in used if name not in rules), None):
        raise _invalid(f"it has no rule {quote(missing)}")
    return rules


def _regular(rules: dict[str, list[Part]]) -> set[str]:
    """The rules that reach no recursion. Each can be one lexeme, which is exact and quick."""
    uses = {name: {text for kind, text in parts if kind == "name"} for name, parts in rules.items()}
    sorter, regular = TopologicalSorter(uses), set[str]()
    with suppress(CycleError):  # the rules outside the cycles can still be taken
        sorter.prepare()
    for _ in range(_DEEPEST):
        regular.update(ready := sorter.get_ready())
        sorter.done(*ready)
    return regular


def _body(name: str, parts: list[Part], names: dict[str, str]) -> str:
    groups: list[list[str]] = [[]]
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
        return json.dumps("".join(map(_unescaped, _CHARACTER.findall(text))), ensure_ascii=False)
    if kind == "set":
        return f"/[{''.join(_members(text))}]/"
    if text == ")":
        raise _invalid(f"in {quote(rule)}, a bracket closes that was not opened")
    return "/(?s:.)/" if text == "." else text


def _members(text: str) -> Iterator[str]:
    if text.startswith("^"):
        yield "^"
    written = _CHARACTER.findall(text.removeprefix("^"))
    free = 0  # the first position that no range has taken
    for at, character in enumerate(written):
        if character == "-" and free < at < len(written) - 1:
            free = at + 2
            yield "-"
        else:
            yield f"\\x{{{ord(_unescaped(character)):x}}}"


def _unescaped(written: str) -> str:
    if len(written) == 2 and written[1].isalnum() and written[1] not in _ESCAPES:
        raise _invalid(f"{written} is not one of its escapes; write a set such as [0-9]")
    if len(written) <= 2:
        return _ESCAPES.get(written[1:], written[-1])
    code = int(written[2:], 16)
    if code > 0x10FFFF or 0xD800 <= code < 0xE000:
        raise _invalid(f"{written} is not a character")
    return chr(code)


def _repeated(item: str, repeat: str) -> str:
    if item[-1] in "*+?}" and item.startswith("(" * _DEEPEST):
        raise _invalid("its repeats are nested too deeply")
    return f"({item}){repeat}" if item[-1] in "*+?}" else item + repeat


def _joined(items: list[str]) -> str:
    """An empty alternative is the empty text."""
    padded = ["|", *items, "|"]
    spelt = (f'"" {b}' if a == b == "|" else b for a, b in pairwise(padded))
    return " ".join(spelt).removesuffix("|").strip()


def _invalid(reason: str) -> RequestError:
    return RequestError(f"this is not GBNF with a `root ::=` rule: {reason}.")
