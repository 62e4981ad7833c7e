"""A list in a module of JavaScript, TypeScript or Python. Nothing in it is run."""

import ast
import json
import re
from typing import Any

from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced

_ESCAPE = r"""\\["']|\\u[0-9a-fA-F]{4}"""  # any other may belong to a pattern
_STRING = rf""""(?:[^"\\\n]|{_ESCAPE})*+"|'(?:[^'\\\n]|{_ESCAPE})*+'"""
_COMMENT = r"#.*+|//.*+|/\*(?s:.*?)\*/"
_GAP = rf"(?:\s|{_COMMENT})*+"
_LIST_OF_STRINGS = re.compile(rf"\s*\[(?:{_GAP}(?:{_STRING}){_GAP}(?:,|(?=\])))++{_GAP}\];?\s*")
_NAME = r"[\w$.]++"
_BEFORE_LIST = re.compile(
    rf"""{_GAP}(?:["']use strict["'];?{_GAP})?"""
    rf"(?:export default |(?:{_NAME} ){{0,2}}{_NAME}(?:: *[\w\[\]<> ]+)? *= *)"
    rf"(?P<call>(?:new Set|Object\.freeze|frozenset|set)\()?(?=[\[{{]{_GAP}[\"'\[])"
)
_AFTER_LIST = re.compile(
    rf"\)?(?: as const)?;?{_GAP}"
    rf"(?:(?:export default|export|module\.exports *=) *(?:{_NAME}|\{{ *{_NAME} *\}});?{_GAP})?"
)
_CODE = re.compile(
    r"(?m)^(?:(?:export )?(?:const|let|var) [\w$]+(?::[^=\n]+)? ?=|module\.exports[\w.]* ?=)"
    r"|(?:= ?(?:[\w. ]++\()?|\w: (?=\[)|^export default )[\[{(] *$|\A\s*+\w+ *= *[\[{(]"
)


def without_declaration(text: str) -> str:
    """Returns the list or object that a module defines, or the text if it is no such module."""
    before = _BEFORE_LIST.match(text)
    if not before:
        return text
    blank_lines = "\n" * before[0].count("\n")  # the lines keep their numbers
    rest = text[before.end() :]
    closing = "]" if rest[0] == "[" else "}"
    end = rest.rfind(closing) + 1
    if not _AFTER_LIST.fullmatch(rest, end) or _CODE.search(rest, 0, end):
        return text
    return blank_lines + rest[:end]


def check_is_no_code(text: str) -> None:
    """Refuses a module that holds more than one list. Its lines would be entries of no use."""
    code = _CODE.search(text)
    if not code:
        return
    number = text.count("\n", 0, code.end()) + 1
    line = text.split("\n")[number - 1].strip()
    raise RequestError(
        f"line {number}: {quote(line)} is code, and the file is not just one list of strings. "
        "Put the list to ban in a file of its own, or name the format: lines."
    )


def strings_in(text: str) -> Any:
    """Returns the strings of a list in Python or JavaScript, or None for any other text."""
    if not _LIST_OF_STRINGS.fullmatch(text):
        return None
    literals = [literal for literal in re.findall(f"{_COMMENT}|({_STRING})", text) if literal]
    strings = [ast.literal_eval(literal) for literal in paced(literals, 1024)]
    # Going through JSON joins the halves that JavaScript writes for an emoji.
    return json.loads(json.dumps(strings))
