"""The selectors of tokens. `compiled/selection.py` finds their tokens in a vocabulary."""

from collections.abc import Callable
from typing import Any

from logitsmith.checking.finders import patterns
from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.selectors.selector import Selector, list_schema
from logitsmith.rules.values import LONGEST_TEXT, hashable
from logitsmith.vocab.table import is_id


class IdsSelector(Selector):
    name = "ids"
    kind = "token"
    noun = "token id"
    schema = list_schema({"type": "integer", "minimum": 0})

    def parse(self, given: Any) -> tuple[int, ...]:
        return tuple(map(_parse_id, self.as_tuple(given)))


class TokensSelector(Selector):
    name = "tokens"
    kind = "token"
    noun = "token"
    longest = LONGEST_TEXT


class PiecesSelector(Selector):
    name = "pieces"
    kind = "token"
    noun = "verbatim text"
    longest = LONGEST_TEXT


class TokenRegexSelector(Selector):
    name = "token_regex"
    kind = "token"
    noun = "token pattern"

    def check_entries(self, entries: tuple[str, ...]) -> None:
        for source in paced(entries):
            patterns.compile_pattern(source)


class WhereSelector(Selector):
    name = "where"
    kind = "token"
    noun = "function"
    schema = None

    def parse(self, given: Any) -> Callable[..., Any]:
        if not callable(given):
            raise RequestError("where takes a Python function. In JSON, use token_regex.")
        return hashable(given)


def _parse_id(token: Any) -> int:
    if not is_id(token):
        raise RequestError(f"ids are whole numbers, not {quote(token)}. For text, use tokens.")
    return int(token)
