import pytest

from logitsmith.checking.editing.splices import splice


def spliced(text, value):
    before, matched, after = text.split("|")
    new = splice(before, matched, value, after)
    return before[: new.start] + new.text


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("wait |—| no", ", ", "wait, no"),
        ("wait|—|no", ", ", "wait, no"),
        ("wait |—| no", " - ", "wait - no"),
        ("said:\n|—| Ada", ", ", "said:\nAda"),
        ("use |dotnet|", ".NET", "use .NET"),
        ("Quoi |?|", "!", "Quoi !"),
        ("so |very| good", "", "so good"),
        ("good |indeed|.", "", "good."),
        ("Yes. |Certainly|, we can", "", "Yes. We can"),
        ("it is a |very| old one", "", "it is an old one"),
        ("    |cat|", "dog", "    dog"),
    ],
)
def test_spacing(text, value, expected):
    assert spliced(text, value) == expected


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("It is *|a testament* to| grit", "proof of", "It is *proof of* grit"),
        ("**It is |a testament** to| grit", "proof of", "**It is proof of** grit"),
        ("It is |a **testament to|** grit", "proof of", "It is **proof of** grit"),
        ("It is |a `testament to| grit`", "proof of", "It is `proof of grit`"),
        ("It is |a ***testament*** to| grit", "proof of", "It is proof of grit"),
        ("It is *|a* *testament to|* grit", "proof of", "It is *proof of* grit"),
        ("It is _|a_ **testament to|** grit", "proof of", "It is **proof of** grit"),
        ("_It is |a_ **testament to|** grit", "proof of", "_It is_ **proof of** grit"),
        ("It is **|testa**ment|.", "proof", "It is **proof**."),
        ("It is a |very **big|** one", "old", "It is an **old** one"),
        ("It is *|a testament* to| grit", "", "It is grit"),
        ("It is |a *testament to| grit*", "", "It is *grit*"),
        ("It is |a *testament to|* grit", "", "It is grit"),
        ("Call \\|_\\_init\\_\\_| now", "setup", "Call setup now"),
        ("2*3 and a_b are |a \\*b| c", "x", "2*3 and a_b are x c"),
    ],
)
def test_no_mark_is_left_dangling(text, value, expected):
    assert spliced(text, value) == expected


def test_a_mark_that_the_entry_holds_is_replaced_with_it():
    assert splice("So ", "**", "", "bold", entry="**").text == " bold"


@pytest.mark.parametrize(
    "phrase",
    [
        *("an owl", "an hour", "an heir", "an honest man", "an umbrella", "an unknown", "an FBI"),
        *("an 8", "an 11", "an X-ray", "an API", "an SQL query", "an unimportant one", "an onion"),
        *("a user", "a unit", "a European", "a one-off", "a URL", "a house", "a NASA probe", "a 1"),
    ],
)
def test_the_article_goes_by_the_sound(phrase):
    value = phrase.split(" ", 1)[1]
    for article in ("a", "an"):
        assert spliced(f"This is {article} |x|", value) == f"This is {phrase}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A |cat|", "An owl"),
        ("It is a **|cat|**", "It is an **owl**"),
        ("Mañana voy a |casa|", "Mañana voy a owl"),
        ("The plan A |cat|", "The plan A owl"),
        ("the sofa |cat|", "the sofa owl"),
    ],
)
def test_only_an_english_article_changes(text, expected):
    assert spliced(text, "owl") == expected


def test_text_that_was_sent_stays():
    assert splice("It is a ", "cat", "owl", "", fixed=7).text == " owl"
