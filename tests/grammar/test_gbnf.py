import pytest

from logitsmith import RequestError
from logitsmith.grammar.grammar import compile_grammar

from support.scripted import END, toy_vocabulary
from support.sources import llama_source

BYTES = toy_vocabulary()


def accepts(gbnf, text):
    grammar, tokens = compile_grammar({}, gbnf, BYTES), [*text.encode(), END]
    return all(grammar.allowed(tokens[:at])[token] for at, token in enumerate(tokens))


@pytest.mark.parametrize(
    ("gbnf", "good", "bad"),
    [
        ('root ::= word "s"\nword ::= [a-z]+', ["cats", "ss"], ["cat", "s"]),
        ('root ::= ([a-z]+)? "1" "2"{2}{1,2}', ["122", "ab12222"], ["1222", "1"]),
        (r'root ::= "\u00e9\x41\"\[\n#" [\U0001F98A] # a comment', ['éA"[\n#🦊'], ["é"]),
        (r"root ::= [^\n\]/-]+ [-a-c^&&]", ["x-", "éb", "x^", "x&"], ["]a", "-a", "xd"]),
        (
            'root ::= start-1 . (| "x")\nstart-1 ::=\n  "a" |\n  "b" |',
            ["a\n", "b?x", "?"],
            ["", "abc"],
        ),
        ('root ::= "(" root* ")" | "|"', ["(()(|))", "|"], ["(()", ")"]),
        ('root ::= "a"{ 2, } "}"*', ["aa", "aaa}}"], ["a"]),
    ],
)
def test_a_grammar_accepts_its_language(gbnf, good, bad):
    assert [text for text in good + bad if accepts(gbnf, text)] == good


def test_llama_cpps_own_grammars():
    grammars = {
        p.stem: p.read_text(encoding="utf-8") for p in llama_source().glob("grammars/*.gbnf")
    }
    assert len(grammars) >= 6
    assert not any(accepts(gbnf, "\0") for gbnf in grammars.values())
    assert accepts(grammars["json"], '{"a": [1.5e3, "\\u00e9é", null]}')
    assert not accepts(grammars["json"], '{"a": [1,]}')
    assert accepts(grammars["chess"], "1. e4 e5\n2. Nf3 Nc6\n")
    assert accepts(grammars["c"], "int f(){return 1+x;}")


@pytest.mark.parametrize(
    ("gbnf", "message"),
    [
        ('a ::= "x"', "no rule 'root'"),
        ("root ::= b", "no rule 'b'"),
        ('"x"', "line 1"),
        ('root ::= "x"\n  "y', "line 2"),
        ("root ::= * a\na ::= [a]", "follows nothing"),
        ('root ::= ("a"', "not closed"),
        ('root ::= "a")', "not opened"),
        (r'root ::= "\ud800"', "not a character"),
        (r"root ::= [\d]", "not one of its escapes"),
        ("root ::= [z-a]", "cannot be enforced"),
        pytest.param("root ::= " + "(" * 10**5 + ")" * 10**5, "too deeply", id="brackets"),
        pytest.param('root ::= "a"' + "+" * 10**5, "too deeply", id="repeats"),
    ],
)
def test_bad_grammars(gbnf, message):
    with pytest.raises(RequestError, match=message):
        compile_grammar({}, gbnf, BYTES)
