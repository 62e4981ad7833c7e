"""A grammar that writes a match of a user's pattern."""

from logitsmith.checking.finders.patterns import syntax_of, without_assertions
from logitsmith.errors import RequestError
from logitsmith.grammar.grammar import Grammar
from logitsmith.grammar.lark import compile_lark
from logitsmith.grammar.tokenizer import tokenizer_for
from logitsmith.vocab.table import TokenTable

_ANCHORS = {"^", "$", r"\A", r"\Z", r"\z", r"\m", r"\M"}


def grammar_for(patterns: tuple[str, ...], vocabulary: TokenTable) -> Grammar | None:
    """Returns one for a text that begins with a match, perhaps after a space, and may go on.

    It knows nothing of assertions, so the result must be checked. It is None if llguidance has no
    regular expression for any of the patterns, as for a back-reference.
    """
    lexemes = [lexeme for lexeme in map(_lexeme, patterns) if _compiled([lexeme], vocabulary)]
    return _compiled(lexemes, vocabulary) if lexemes else None


def _lexeme(pattern: str) -> str:
    from llguidance import regex_to_lark

    parts: list[str] = []
    for part in syntax_of(without_assertions(pattern)):
        is_lazy = part == "?" and parts and parts[-1][-1] in "*+?}" and parts[-1][0] != "\\"
        if part not in _ANCHORS and not is_lazy:
            parts.append(part)
    rest = r"(?:\W(?s:.*))?" if pattern.endswith(r"\b") else "(?s:.*)"
    return f"/ ?(?:{regex_to_lark(''.join(parts), '')}){rest}/"


def _compiled(lexemes: list[str], vocabulary: TokenTable) -> Grammar | None:
    tokenizer = tokenizer_for(vocabulary)
    try:
        matcher = compile_lark(f"start: TEXT\nTEXT: {' | '.join(lexemes)}", vocabulary, tokenizer)
    except RequestError:
        return None
    return Grammar(matcher, tokenizer, "rules")
