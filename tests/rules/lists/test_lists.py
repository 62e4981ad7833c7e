"""Lists as people save them."""

import json
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logitsmith import RequestError, Rules
from logitsmith.rules.json_form import fields_of
from logitsmith.rules.lists import files


def read(content, name="list", format=None):
    """Each entry with its selector and what is done to it: "ban", a bias, or "x" and a factor."""
    data = content if isinstance(content, bytes) else content.encode()
    effects = {}
    for rule in files.parse(data, name, format).rules:
        fields = fields_of(rule)
        action, value = fields.pop("action"), fields.pop("value", None)
        for selector, entries in fields.items():
            for entry in entries:
                key = entry if selector == "words" else (selector, entry)
                effects[key] = {"add": value, "scale": f"x{value}"}.get(action, action)
    return effects


def banned(*entries):
    return dict.fromkeys(entries, "ban")


WORDS = banned("delve", "café", "maybe, just maybe")
BIASES = {"delve": "ban", "café": -2.5, "maybe, just maybe": 3}


@pytest.mark.parametrize(
    "content",
    [
        "delve\ncafé\nmaybe, just maybe",
        "  delve \r\n\r\n\tcafé\r\nmaybe, just maybe\r\nDELVE\r\n",
        "delve\rcafé\rmaybe, just maybe\r",
        "# From the style guide\ndelve\ncafé\nmaybe, just maybe",
        '"delve",\n\'café\',\n"maybe, just maybe"',
        "1;delve\n2;café\n3;maybe, just maybe",
        "1. delve\n2. café\n3. maybe, just maybe",
        'Phrase,Note\ndelve,overused\ncafé,\n"maybe, just maybe",see 2',
        '["delve", "café", " maybe, just maybe", ""]',
        '```json\n{"words": ["delve", "café", "maybe, just maybe"]}\n```',
        'delve, café, "maybe, just maybe"',
        "delve; café; maybe, just maybe;",
        '[["delve", 2867], ["café", 192], ["maybe, just maybe", 1]]',
        'word,count\ndelve,"12,000"\ncafé,3\n"maybe, just maybe",1',
        "1.\tdelve\n2.\tcafé\n3.\tmaybe, just maybe",
        '0,delve\n1,café\n2,"maybe, just maybe"',
        "+ delve\n•café\n- [x] maybe, just maybe",
        "“delve”; ‘café’; 'maybe, just maybe'",
        'BANNED = ["delve", "café", "maybe, just maybe"]',
        "| Word |\n|---|\n| delve |\n| `café` |\n| **maybe, just maybe** |",
        "| Cliché | Why |\n|:--|---|\n| delve | dig |\n| café | |\n| maybe, just maybe | so |",
        "delve\u2028café\vmaybe, just maybe",
        "a) delve\nb) café\nc) maybe, just maybe",
        "| Kind | Words |\n|---|---|\n| a | delve |\n| b | café |\n| c | maybe, just maybe |",
        ',word\n4,delve\n17,café\n23,"maybe, just maybe"',
        'BANNED = [\n "delve",  # "stale"\n \'caf\\u00e9\',\n "maybe, just maybe",\n]',
    ],
)
def test_a_bare_list_and_a_list_with_counts_ban_their_words(content):
    assert read(content) == WORDS


@pytest.mark.parametrize(
    "content",
    [
        'delve,-100\ncafé,-2.5\n"maybe, just maybe",3',
        'delve\ncafé,-2.5\n"maybe, just maybe",+3',
        "Our list;\n;\nPhrase;Bias\ndelve;\ncafé;-2,5\nmaybe, just maybe;3,0\n",
        "Spring report\n\ndelve\t-500\ncafé\t−2,5\nmaybe, just maybe\t3",
        "Wort;Gewicht\ndelve;-100\ncafé;-2,5\nmaybe, just maybe;3",
        'Logit bias,Note,Phrase\n-100,old,delve\n"-2,5",,café\n3,,"maybe, just maybe"',
        "| Word | Bias |\n|---|---|\n| delve | -100 |\n| café | -2.5 |\n| maybe, just maybe | 3 |",
        'Word,Count,Bias\ndelve,120,-100\ncafé,3,-2.5\n"maybe, just maybe",7,3',
        '"delve": -100,\n"café": -2.5,\n"maybe, just maybe": 3',
        "-100 delve\n-2.5 café\n+3 maybe, just maybe",
        "delve: -100\ncafé = -2.5\nmaybe, just maybe 3",
        "delve: -100\u00a0\ncafé = -2.5\t\nmaybe, just maybe 3",
        '{"delve": false, "café": -2.5, "maybe, just maybe": 3, "delve": 1}',
        '[["delve", -100], ["café", -1], ["Café", -2.5], ["maybe, just maybe", 3], ["nil", 0]]',
    ],
)
def test_biases(content):
    assert {entry.lower(): effect for entry, effect in read(content).items()} == BIASES


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            '[["a", 0.5], ["b", 0], ["A", 0.25], ["c", 1], ["d", 1.5]]',
            {"A": "x0.25", "b": "ban", "d": "x1.5"},
        ),
        ("phrase;multiplier\na;0,5", {"a": "x0.5"}),
        (
            '"(?i)very\\s+nice",\n"\\bfoo\\d"\n',
            banned(("regex", r"(?i)very\s+nice"), ("regex", r"\bfoo\d")),
        ),
        (
            '"soft glow" \r\n[7, 38]\r\nlantern',
            banned(("substrings", "soft glow"), ("ids", 7), ("ids", 38), "lantern"),
        ),
        ("[7, 38]", banned(("ids", 7), ("ids", 38))),
        ('["1945", 1946, "a"]', banned("1945", "1946", "a")),
        ('"delve",\n"realm",\n', banned("delve", "realm")),
        (
            "July 4, 1776\ndelve\n10,000\n[INST]\n#1\n;",
            banned("July 4, 1776", "delve", "10,000", "[INST]", "#1", ";"),
        ),
        (
            '{"logit_bias": [{"text": "lamp", "value": -50}, {"text": "{Yes}", "value": "3"},'
            '{"text": "[7]", "value": -1000}, {"text": "", "value": 0},'
            '{"text": "a", "value": 500}],'
            '"banned_tokens": "\\"glow\\"\\n[9]"}',
            {"lamp": -50, ("pieces", "Yes"): 3, "a": 100}
            | banned(("ids", 7), ("ids", 9), ("substrings", "glow")),
        ),
        (
            '{"savedsettings": {"tokenbans": "a b||$||c||$|| ", "logitbiasdict": {"7": -5}}}',
            banned(("substrings", "a b"), ("substrings", "c")) | {("ids", 7): -5},
        ),
        ("a b||$||c\n", banned(("substrings", "a b"), ("substrings", "c"))),
        ('{"7": 0.5, "8": -100}', {("ids", 7): 0.5, ("ids", 8): "ban"}),
        ("[[7, 5], [8, false]]", {("ids", 7): 5, ("ids", 8): "ban"}),
        ("token id,bias\n7,5", {("ids", 7): 5}),
        ('{"logit_bias": {"7": 1}, "bad_words": ["a"]}', {("ids", 7): 1, "a": "ban"}),
        ('[{"action": "ban", "words": ["a"]}]', banned("a")),
        ('{"2024": 5, "delve": 300}', banned("2024", "delve")),
        ('[["delve", 500], [2024, 300]]', banned("2024", "delve")),
        ("well, well, well\ndelve", banned("well, well, well", "delve")),
        ("a, b, c,\nd, e", banned(*"abcde")),
        ('{"logit_bias": {"007": 1}, "logit_bias_type": "tokens"}', {("pieces", "007"): 1}),
        ("token_id,token,bias\n7,Ġa,-100", {("ids", 7): "ban"}),
        ("delve, text, realm", banned("delve", "text", "realm")),
        ("text,-5\na,-3", {"text": -5, "a": -3}),
        ("<|im_end|>\n<html>", banned("<|im_end|>", "<html>")),
        ("— and\n— but\n3.x\n2.x\na", banned("— and", "— but", "3.x", "2.x", "a")),
        ("word,frequency,factor\na,300,25.2", banned("a")),
        ("word,factor\na,0.5", {"a": "x0.5"}),
        ("Wort,Avoid,Bias\na,yes,-5", {"a": -5}),
        ("phrase,tokens,bias,scale\na b,2,-5,high", {"a b": -5}),
        ("words = ['a', \"it's\",\n];", banned("a", "it's")),
        ("/a/i\n/b/g", banned(("regex", "(?i)a"), ("regex", "b"))),
        ("Word,Penalty\na,-3", {"a": -3}),
        ("word, logit\na, -3", {"a": -3}),
        ("Term,Avoid\ndelve,yes\nrealm,x", banned("delve", "realm")),
        ("delve,5", {"delve": 5}),
        ("Spring report\n\na,300\nb,12", banned("a", "b")),
        ("Spring report\nword count\na 300\nb 12", banned("a", "b")),
        ("word count\na\nb", banned("word count", "a", "b")),
        ("Exported, May 2024\nWort,Gewicht\na,-3", {"a": -3}),
        ("Banned word,Owner\na,me", banned("a")),
        (
            "\n".join([r"/\ba/gi", r'r"\bb",', r"'\bc',", r'"\\bd",']),
            banned(*(("regex", p) for p in (r"(?i)\ba", r"\bb", r"\bc", r"\bd"))),
        ),
        ("token_id\n7\n8", banned(("ids", 7), ("ids", 8))),
        ("word,weight\na,5\nb,2", {"a": 5, "b": 2}),
        ("Here it is:\nTo be clear:\nSo?", banned("Here it is:", "To be clear:", "So?")),
        ("# mine\u2028a\u2028b", banned("a", "b")),
        ('["\\ud83d\\ude00", "b",]', banned("😀", "b")),
        ("e.g., i.e., etc.", banned("e.g.", "i.e.", "etc.")),
        ("['don\\'t', 'C#']", banned("don't", "C#")),
        ("phrase,bias\n", {}),
        ("", {}),
    ],
)
def test_other_shapes(content, expected):
    assert read(content) == expected


def test_a_spreadsheet_that_quotes_every_cell_has_words_not_substrings():
    assert read('"Phrase"\n"cat"\n"dog"', "words.csv") == banned("cat", "dog")
    assert read("sep=;\nword;\ncat;\n;\ndog;", "words.csv") == banned("cat", "dog")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Category,Word\nverb,delve\nnoun,realm", banned("delve", "realm")),
        ("Keyword,Notes\ndelve,stale\nrealm", banned("delve", "realm")),
        ("a, phrase, b,\nc, d, e,\nf, g", banned(*"abcdefg", "phrase")),
        (",word\n-2,a\n3,b", {"a": -2, "b": 3}),
        ("X\nTwitter", banned("X", "Twitter")),
        ("0\n1", banned("0", "1")),
    ],
)
def test_other_columns_in_a_spreadsheet(content, expected):
    assert read(content, "words.csv") == expected


@pytest.mark.parametrize("name", ["list.txt", "list.csv"])
@pytest.mark.parametrize(
    ("content", "doubtful"),
    [
        ("blacklist\nwhitelist\nmaster", "blacklist"),
        ("Name\nElara\nKael", "Name"),
        ("Column1\nElara", "Column1"),
        ("Preferred\nsign in", "Preferred"),
        ("My banned words\nterm\ndelve", "My banned words"),
        ("Spring report\n\ndelve\nrealm", "Spring report"),
        ("Words to avoid:\n- delve\n- realm", "Words to avoid:"),
        ("- delve\nLonger ones:\n- soft glow", "Longer ones:"),
        ("1.delve\nrealm", "1.delve"),
        ("❌ delve\nrealm", "❌ delve"),
        ("Banned words: a | b | c", "Banned words: a"),
        ("a, b, and cat.", "and cat."),
        ("a\t1200\nb\t30\nTotal\t1230", "Total"),
        ("Word,Bias\ndelve,-5\n\nLast updated in May", "Last updated in May"),
        ("Word;Bias\ndelve;-5\n;\nExported by Ann;\n", "Exported by Ann"),
        ("delve\nrealm,-2\nglow,-3", "delve"),
        ("phrase,multiplier\nglow,0.2\nhush,", "hush"),
        ("phrase,multiplier\nhush,", "hush"),
    ],
)
def test_what_may_be_no_entry_is_kept_with_a_warning(name, content, doubtful):
    assert read(content, name)[doubtful] == "ban"
    assert repr(doubtful) in " ".join(files.parse(content.encode(), name).warnings)


@pytest.mark.parametrize(
    ("content", "format", "expected"),
    [
        (
            "master\nslave\nblacklist\nwhitelist",
            None,
            banned("master", "slave", "blacklist", "whitelist"),
        ),
        ("```\ndelve", None, banned("```", "delve")),
        ("```python\n```json\n```", None, banned("```python", "```json", "```")),
        ("```\n", "regexes", banned(("regex", "```"))),
        ('- "art"\n- **realm**\n- `glow`\n- [1]', None, banned("art", "realm", "glow", "[1]")),
        ("● delve\n☐ realm", None, banned("delve", "realm")),
        ('[\n["glimmered"],\n["hushed tones"]\n]', None, banned("glimmered", "hushed tones")),
        ("a|b|c", None, banned(*"abc")),
        ("| Word |\n|---|\n| a |\n\n| Word |\n|---|\n| b |", None, banned("a", "b")),
    ],
)
@pytest.mark.parametrize("name", ["list.md", "list.csv"])
def test_shapes_that_are_easily_misread(name, content, format, expected):
    assert read(content, name, format) == expected


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1250", "člověk"),
        ("cp1250", "zażółć"),
        ("cp1254", "doğru"),
        ("cp1251", "привет"),
        ("gbk", "猫狗"),
    ],
)
def test_another_code_page_is_shown_as_it_was_read_and_can_be_named(
    tmp_path, caplog, encoding, word
):
    (path := tmp_path / "list.txt").write_bytes(f"delve\n{word}\n".encode(encoding))
    Rules.load(path)
    assert repr(word.encode(encoding).decode("cp1252")) in caplog.text
    assert "--encoding (in Python, encoding=)" in caplog.text
    caplog.clear()
    assert Rules.load(path, encoding=encoding) == Rules().ban(words=["delve", word])
    assert not caplog.text


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1250"])
@pytest.mark.parametrize(
    "content",
    ["člověk\nžluť\n", '{"version": 1, "rules": [{"action": "ban", "words": ["člověk", "žluť"]}]}'],
)
def test_a_named_encoding_is_for_the_files_that_are_in_no_utf(content, saved_as):
    reading = files.parse(content.encode(saved_as), "list", encoding="cp1250")
    assert [rule.words for rule in reading.rules] == [("člověk", "žluť")]
    assert saved_as == "utf-8" or not reading.warnings


def test_a_code_page_that_happens_to_be_valid_utf_8_is_not_misread_in_silence():
    (warning,) = files.parse("模式".encode("gbk"), "list", encoding="gbk").warnings
    assert "read as UTF-8, not the encoding named: 'ģʽ'" in warning
    assert not files.parse("模式".encode(), "list", encoding="utf8").warnings


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("ascii", "not text in ascii"), *((e, "no encoding .* cp1252") for e in ("ansi0", "hex", 7))],
)
def test_a_named_encoding_must_exist_and_fit(encoding, message):
    with pytest.raises(RequestError, match=message):
        files.parse("delve\ncafé".encode("cp1252"), "list", encoding=encoding)


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings(encoding):
    text = "delve\r\ncafé\r\nit’s größer — naïve\r\nà la\r\n"
    assert read(text.encode(encoding)) == banned("delve", "café", "it’s größer — naïve", "à la")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("é\ncafé".encode() + b"\n\xe9", "not text in a UTF"),
        ("utilise,use\nin order to,to", "line 1: .* one entry or several"),
        ('[["log in", "sign in"]]', "entry 1: 'sign in' is not a number"),
        ("word,multiplier\na,-0.5", "line 2: -0.5 cannot be a multiplier"),
        ("extends: existence\ntokens: [a", "no valid Vale rule"),
        (b"PK\x03\x04\x14\x00\x06\x00", "a zero byte, so is not text"),
        ("maybe, just maybe", "line 1: .* one entry or several.* lines or commas"),
        ("delve\nrealm,beacon\nglow", "line 2: .* one entry or several"),
        ('[["a", 2], ["b", 3]]', "entry 2: 3 could be a bias, a multiplier or a count"),
        ('[["a", 0.5], ["b", 300]]', "entry 2: 300 could be"),
        ("a,0.5\nb,0.1", "line 1: 0.5 could be"),
        ("a;1.200\nb;-3", "line 1: 1.200 could be a count or have decimals"),
        ("Cliché,Use instead,Why\ndelve,dig,stale", "line 1: .* one entry or several"),
        ("delve, realm, beacon\nglow", "line 1: .* one entry or several"),
        ("delve -5\nrealm\nCatch 22", "line 1: .* a phrase and a number"),
        ("delve: 0.5\nrealm: 0.1", "line 1: .* a phrase and a number"),
        ("July 4, 1776\nMay 5, 1862", "line 1: .* one entry or several"),
        ("a, b, c\nd\ne\nf", "line 1: .* one entry or several"),
        ("a: 0.5\nb: 0.2\nc", "line 1: .* a phrase and a number"),
        ("     12 a\n      7 b", "line 1: .* a phrase and a number"),
        ("a, b, text, c\nd, e, f, g", "line 1: .* one entry or several"),
        ("Word,Bias,Multiplier\na,-5,\nb,,0.5", "'Bias' and 'Multiplier' both"),
        ("Word,Penalty\na,3", "line 2: .* would make phrases likelier"),
        (r"{\rtf1\ansi delve}", "a formatted document"),
        ("delve\nYes,5", "line 2: 5 could be part of the phrase"),
        ("a 5\nb 7\nc 9", "line 1: .* a phrase and a number"),
        ("7,-5\n8,-5", "line 1: '7' could be a token id or a text"),
        ("token,bias\n7,-5\n8,-5", "line 2: '7' could be a token id or a text"),
        ("Word,Severity\na,1\nb,3", "line 2: .* under 'Severity' would make phrases likelier"),
        ("[[1619, 303], [9814, 4592]]", "entry 2: 4592 is no bias"),
        ("a,-1\ncafé,-2,5", "line 2: .* has more cells"),
        ("a,-1\nmaybe, just maybe,-2", "line 2: .* has more cells"),
        ("a\tNaN\nb\t-2\nc\t-2", "line 1: 'NaN' is not a number"),
        ('a,-1\n"b,-2\nc,-3', "line 2: a quote opens"),
        ("delve\nrealm\n(?i)very\\s+nice", "line 3: .* looks like a pattern"),
        ('"(?i)a(",\n', "line 1: .* not a valid pattern"),
        ('[\n"a"\n"b"\n]', r"line 3: this is not valid JSON"),
        ('// saved\n[["a", 0.5], ["b"', "line 2: this is not valid JSON"),
        ('[["a", 0.5], "b"]', "entry 2: 'b' is no pair"),
        ('"a"\n[1, two]', "line 2: .* not a list of ids"),
        ('{"allowed": ["a"]}', "no list that logitsmith knows"),
        ('{"version": 4, "rules": []}', "Upgrade logitsmith"),
        ('{"version": 1, "rules": [{"action": "ban", "words": ["a"], "words": ["b"]}]}', "twice"),
    ],
)
def test_doubt_is_an_error_that_gives_the_place_and_the_cause(content, message):
    with pytest.raises(RequestError, match=f"^list: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "format", "expected"),
    [
        ("word\nmaybe, just maybe\n# a", "lines", banned("word", "maybe, just maybe", "# a")),
        ("maybe, just maybe", "commas", banned("maybe", "just maybe")),
        ('[["a", 2]]', "biases", {"a": 2}),
        ('[["a", 2]]', "multipliers", {"a": "x2.0"}),
        ('[["a", 2]]', "counts", banned("a")),
        ("a;1.200\nb;3", "counts", banned("a", "b")),
        ("a;1.200\nb;-3", "biases", {"a": 1.2, "b": -3}),
        ("delve\nYes,5", "biases", {"delve": "ban", "Yes": 5}),
        ("a 5\nb 7\nc 9", "counts", banned("a", "b", "c")),
        ("     12 a\n      7 b", "counts", banned("a", "b")),
        ("\t12 a\n\t7 b", "counts", banned("a", "b")),
        ("Word,Severity\na,1\nb,3", "counts", banned("a", "b")),
        ("a, b, or else", "commas", banned("a", "b", "or else")),
        ('[\n"a\\u002eb",\n]', "regexes", banned(("regex", r"a\u002eb"))),
        (",word\n2,a\n5,b", "biases", {"a": 2, "b": 5}),
        ("- a, b c\n- d", "commas", banned("a", "b c", "d")),
        ("colou?r", "regexes", banned(("regex", "colou?r"))),
        ('{"version": 1, "rules": [{"action": "ban", "words": ["a"]}]}', "lines", banned("a")),
    ],
)
def test_a_named_format_settles_it(content, format, expected):
    assert read(content, format=format) == expected


def test_a_wrong_format_is_refused():
    with pytest.raises(RequestError, match=r"holds a JSON array .* not the format kobold"):
        read('["a"]', format="kobold")
    with pytest.raises(RequestError, match="header says counts"):
        read("word,count\ndelve,5", format="biases")
    with pytest.raises(RequestError, match="Did you mean 'lines'"):
        read("a", format="line")


def test_the_log_says_how_a_file_was_read(tmp_path, caplog):
    (path := tmp_path / "slop").write_bytes("delve\ncafé".encode("cp1252"))
    with caplog.at_level(logging.INFO, "logitsmith"):
        assert Rules.load(path) == Rules().ban(words=["delve", "café"])
    summary, warning = caplog.messages
    assert summary == "Read slop as one entry a line (lines, Windows-1252): bans 2 phrases."
    assert "read as Windows-1252, which gives 'café'" in warning


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (b'[["a", 28], ["b", 9]]', "read as counts"),
        (b"a,28\nb,9", "read as biases"),
        (b'delve\n"art"', "inside words too: '\"art\"'"),
        (b"\\bnot just\\b\nvery\\s+\\w+", "Every pattern is case-sensitive"),
        (b"delv*\nrealm", "a pattern or an escape"),
        (b'["\\bdelve\\b"]', "a pattern or an escape"),
        ("Ġdelve".encode(), "mark for a space"),
        (b"[delve, realm, glow]", "quotes or brackets: '[delve', 'glow]'"),
        (b"- delve\nrealm\nglow", "a bullet"),
        (b"delve (verb)\nrealm - overused", "a note: 'delve (verb)', 'realm - overused'"),
        (b"delve, delves\nrealm\nglow", "several entries"),
        (b"bias\n-100\n-2.5", "a bias: '-100', '-2.5'"),
        (b"word,z-score\na,8.2\nb,-0.3", "were read as boosts"),
        (b"delve(s)\n/realm/", "a pattern or an escape: 'delve(s)', '/realm/'"),
        (b"delve/delves/delving\nrealm", "several entries"),
        (b",-100\n,-3", "a bias: ',-100'"),
        (b"Certainly,\nOf course,", "comma after 'Certainly', 'Of course' was read as a sep"),
        (b"<b>delve</b>\nit&#39;s", "HTML: '<b>delve</b>', 'it&#39;s'"),
        (b"a\vb\nc", "a line break"),
        (b"-delve\n-realm", "a bullet"),
        (b"delve\n---\nrealm", "a line between sections"),
        (b"6342\n40313", "Above token ids"),
        ("itâ€™s\ncafÃ©".encode(), "decoded wrongly: 'itâ€™s', 'cafÃ©'"),
        (b'{"logit_bias": {"5": 1}, "extra_body": {"bad_words": ["a"]}}', "read: 'extra_body'"),
        (b"Words,Phrases\ndelve,a b", "columns were not read: 'Phrases'"),
        (b'{"bad_words": ["a"], "substrings": ["b"]}', "not read: 'substrings'"),
        (b'{"logit_bias": {"5": 1}, "bad_word": ["a"], "top_k": 4}', "not read: 'bad_word'."),
    ],
)
def test_a_likely_reading_comes_with_a_warning(content, warning):
    assert warning in " ".join(files.parse(content, "list").warnings)


def test_ordinary_phrases_come_with_none():
    phrases = (
        "it's\nmaybe, just maybe\nWell, well, well\nC++\ncutting-edge\n[INST]\n10,000\n9:30\ncafé"
    )
    assert files.parse(phrases.encode(), "list").warnings == []
    assert files.parse(b"id,word,bias\n1,and/or,-3\n2,24/7,-1", "list").warnings == []


either_name = pytest.mark.parametrize("name", ["list.txt", "list.csv"])


def warnings(content, format=None):
    return files.parse(content.encode(), "list", format).warnings


def patterns(*texts):
    return banned(*(("regex", text) for text in texts))


@either_name
@pytest.mark.parametrize(
    "content",
    [
        "delve\nmaybe, just maybe\nParis, 1920\nrealm",
        "avoid, at all costs\nmaybe, just maybe\ndelve\nrealm",
        "words, words, words\nwell, well\ndelve",
        "well, well\nJuly 4, 1776\ndelve",
        "Terms, Conditions\ndelve\nrealm",
        "word, text\ndelve",
        "delve\nrealm\nList, Please\nmaybe, just maybe\nglow",
        "delve\n'a' or 'b'\n**a** and **b**",
        "delve\nx = ['a']\nrealm",
        "delve\nrealm\n(-1) times 2",
    ],
)
def test_a_few_commas_or_quotes_leave_every_line_an_entry(name, content):
    assert read(content, name) == banned(*content.split("\n"))


@either_name
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        # Rows of dashes
        ("a,-5\n---,---\nb,-3", {"a": -5, "b": -3}),
        ("| a | -5 |\n|---|---|\n| b | -3 |", {"a": -5, "b": -3}),
        ("| Word |\n|---|\n| -- |\n| --- |\n| :- |", banned("--", "---", ":-")),
        ("| Word | Bias |\n|---|---|\n| -- | |\n|---|---|\n| a | -5 |", {"--": "ban", "a": -5}),
        ("a,-5\n--,\nb,-3", {"a": -5, "--": "ban", "b": -3}),
        # Markdown
        (
            "| Word | Bias |\n|-|-|\n| a | -5 |\n\n| Multiplier | Word |\n|-|-|\n| 0.5 | b |",
            {"a": -5, "b": "x0.5"},
        ),
        ("| Word | Bias |\n|---|---|\n| a | -5 |\n\nLast updated in May", {"a": -5}),
        ('| Word |\n|---|\n| "Oh," she said |\n| a\\|b |', banned('"Oh," she said', "a|b")),
        # Headers, and first rows that are none
        ("delve,,too common\nrealm,-5,stale", {"delve": "ban", "realm": -5}),
        ("entry,,overused\nrealm,-5,", {"entry": "ban", "realm": -5}),
        ("word,,overused\nrealm,-5,", {"word": "ban", "realm": -5}),
        ("Word, Owner\na, me\nb, you", banned("a", "b")),
        ("Word, Notes\na,stale\nb\nc", banned("a", "b", "c")),
        ("delve,false\nrealm,-5\nglow,FALSE", {"delve": "ban", "realm": -5, "glow": "ban"}),
        ("text, delve, realm,\nglow, hush", banned("text", "delve", "realm", "glow", "hush")),
        ("delve, text, penalty, bias", banned("delve", "text", "penalty", "bias")),
        ("Word,Notes\ndelve,\nrealm,", banned("delve", "realm")),
        ("Word: Bias\ndelve: -5", {"delve": -5}),
        ("delve: -5\nrealm\n9:30", {"delve": -5, "realm": "ban", "9:30": "ban"}),
        ("Term,Avoid\ndelve,Y\nrealm,", banned("delve", "realm")),
        # Quotes
        ('a,-1,"too common\nb,-2,stale\nc,-3,"old"', {"a": -1, "b": -2, "c": -3}),
        ('word,note\na,"one\n# two"\nb,"three"', banned("a", "b")),
        ('"""Oh""",-5\n"\'tis\'",-3', {'"Oh"': -5, "'tis'": -3}),
        ("- 'don''t'\n- 'it's'", banned("don't", "it's")),
        # What is around the entries
        ("# 2024 list\ndelve\n## 1. Verbs\nrealm", banned("delve", "realm")),
        ('# Title\n```json\n["delve"]\n```', banned("delve")),
        ("·\tdelve\n・realm", banned("delve", "realm")),
        ("- soft glow, dim\n- oh, well", banned("soft glow, dim", "oh, well")),
        ('{"tokens": ["a"]}', banned("a")),
        # Patterns
        ("- `\\ba`\n- /b+/i\n1. \\bc", patterns(r"\ba", "(?i)b+", r"\bc")),
        ("`\\ba`\n`\\bb`", patterns(r"\ba", r"\bb")),
        ('["/delve/i", "/a\\\\sb/"]', patterns("(?i)delve", r"/a\sb/")),
        ("[7]\n- smiles\n* smiles", banned(("ids", 7), "- smiles", "* smiles")),
    ],
)
def test_only_syntax_is_taken_off(name, content, expected):
    assert read(content, name) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"glow"\n- smiles\n* smiles', banned(("substrings", "glow"), "- smiles", "* smiles")),
        ('" ozone,"\n{Yes}', banned(("substrings", " ozone,"), ("pieces", "Yes"))),
    ],
)
def test_a_ban_box_keeps_its_meaning(content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("delve,\nmaybe, just maybe,\nrealm", "line 2: .* one entry or several"),
        ("Certainly,\nI hope this helps, friend", "line 2: .* one entry or several"),
        ("delve,\nutilize,use", "line 2: .* one entry or several"),
        ("utilize,use,\nleverage,use,", "line 1: .* one entry or several"),
        ("maybe, just maybe\nParis, 1920", "line 1: .* one entry or several"),
        ("Paris, 1920", "line 1: .* one entry or several"),
        ("1,000 years\n10,000", "line 1: .* one entry or several"),
        ("avoid, at all costs\nrealm,-5", "line 1: 'at all costs' is not a number"),
        ("Term,Avoid\nsign in,log in", "'Avoid' and 'Term' could each hold the entries"),
        ("Term,Avoid\ndelve,always", "'Avoid' and 'Term' could each hold the entries"),
        ("extends: existence\ntokens: [a]\n'tokens': [b]", "'tokens' is there twice"),
        ("entry,overused\ndelve,stale", "line 1: .* one entry or several"),
        ("delve\nmaybe, just maybe\nrealm,-5", "line 2: 'just maybe' is not a number"),
        ("delve,\t-5", "line 1: the last mark of 'delve,' could be a separator"),
        ("bias,phrase\n-5,maybe, just maybe", "line 2: .* has more cells"),
        (
            "| Word | Bias |\n|---|---|\n| a | -5 |\n\n| Word | Penalty |\n|---|---|\n| b | 3 |",
            "line 7: .* under 'Penalty' would make phrases likelier",
        ),
        ("- delve\n\n| Word |\n|---|\n| a |", "line 1: '- delve' is outside the table"),
        ("| Preferred |\n|---|\n| sign in |", "no column is named as the one to ban"),
        ("word,bias\na,50%", "line 2: '50%' is not a number. Write it like -5"),
        ('[["a"], ["b", 3]]', r"entry 1: \['a'\] is no pair. Write every entry as"),
        ("extends: existence\ntokens: [a]\ntokens: [b]", "'tokens' is there twice"),
    ],
)
@either_name
def test_what_could_mean_two_things_is_refused(name, content, message):
    with pytest.raises(RequestError, match=message):
        read(content, name)


@pytest.mark.parametrize(
    "line", ["A. delve", "(1) delve", "・delve", "~~delve~~", "[[delve]]", "{Yes}", "\x1b[0m"]
)
def test_a_phrase_that_looks_like_syntax_is_kept_with_a_warning(line):
    assert read(f"realm\n{line}") == banned("realm", line)
    assert repr(line) in warnings(f"realm\n{line}")[0]


@pytest.mark.parametrize("format", [None, "regexes"])
@pytest.mark.parametrize(
    "line", ["My favourites", "- a+", "`a+`", "a+  # note", "/a+/i // note", "a+,", "a+\t-5"]
)
def test_a_pattern_that_looks_like_more_is_kept_with_a_warning(line, format):
    content = f"{line}\n(?i)b\n(?i)c"
    assert read(content, format=format) == patterns(line, "(?i)b", "(?i)c")
    assert repr(line) in warnings(content, format)[0]


def test_what_is_left_out_of_a_table_is_named():
    assert warnings("Spring report\n| Cliché | Why |\n|---|---|\n| c | b |\nThe end") == [
        "Skipped as no part of the table: 'Spring report', 'The end'.",
        "Skipped as the header: 'Cliché', 'Why'.",
        "These columns were not read: 'Why'.",
    ]
    assert "lines below it, at 'line 1'" in " ".join(warnings('a,-1,"old\nb,-2,5"\nc,-3'))


def test_a_warning_is_given_once():
    assert warnings("My banned words\n\ndelve\nrealm") == [
        "Kept as entries: 'My banned words'. Put # before one that is a title."
    ]
    assert warnings("word,multiplier\nb,\nc,\nd,0.5") == [
        "Banned for want of a multiplier: 'b', 'c'."
    ]


PARTS = [
    *',;\t|"[]{}\n\r :-#',
    "\n",
    "a",
    "word",
    "bias",
    "id",
    "1",
    "0.5",
    "-3",
    "1e999",
    "é",
    "||$||",
    "(?i)",
    "->",
    "a:",
    "❌",
    "x = ",
    "extends: existence\ntokens: ",
    "extends: substitution\nswap:\n ",
]
KEYS = st.sampled_from(
    [
        "text",
        "value",
        "logit_bias",
        "tokenbans",
        "logitbiasdict",
        "savedsettings",
        "rules",
        "action",
        "words",
        "version",
        "banned_tokens",
        "7",
        "a",
    ]
)
DOCUMENTS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from([*PARTS, "ban", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=1500)
@given(
    st.binary(max_size=20)
    | st.lists(st.sampled_from(PARTS), max_size=16).map(lambda parts: "".join(parts).encode())
    | DOCUMENTS.map(lambda document: json.dumps(document).encode()),
    st.sampled_from([None] * 8 + list(files.FORMATS)),
)
def test_any_file_gives_valid_rules_or_a_clear_error(data, format):
    try:
        rules = Rules._of(files.parse(data, "list", format).rules)
    except RequestError:
        return
    assert Rules(rules.to_json()) == rules
