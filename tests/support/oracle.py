"""What a ban means, by brute force. It shares no code with the matchers."""

import re
import string
import unicodedata
from itertools import groupby

INVISIBLE = "\u200b\u00ad\u2060"
# Some Cyrillic and Greek letters, each above the Latin one that it looks like.
FOREIGN = "асеорхуѕіАВСЕНКМОРТХЅІ" + "οΝΥ"
LATIN = "aceopxysiABCEHKMOPTXSI" + "oNY"
TO_LATIN = str.maketrans(FOREIGN, LATIN)
TO_CYRILLIC = str.maketrans(LATIN[:-3] + "Yο", FOREIGN[:-3] + "Уо")


def usual(character):
    is_mathematical = unicodedata.name(character, "").startswith("MATHEMATICAL")
    return unicodedata.normalize("NFKC", character) if is_mathematical else character


def without_escapes(text):
    characters = list(text)
    at = 0
    while at < len(text):
        if text[at] == "\\" and text[at + 1 : at + 2] in string.punctuation + "\r\n":
            characters[at] = INVISIBLE[0]
            at += 1
        at += 1
    return "".join(characters)


def is_mark(text, at):
    """Whether a character is markup. An escape's backslash is read as part of what it escapes."""
    character = text[at]
    before = text[:at]
    after = text[at + 1 :]
    if character == ">":
        return not before.rpartition("\n")[2].strip("> \t")
    if character not in "*_~":
        return character == "`"
    before = re.sub(r"\\(?=[*_~])", "", before + character)[:-1]
    after = re.sub(r"\\(?=[*_~])", "", after)
    if not before.rstrip("*_~")[-1:].strip() and after.lstrip("*_~")[:1].isspace():
        return False
    if character == "_":
        neighbours = before.rstrip("_")[-1:] + after.lstrip("_")[:1]
        return sum(unicodedata.category(c)[0] in "LNM" for c in neighbours) < 2
    return not (before[-1:].isdecimal() and after[:1].isdecimal())


def without_markup(text):
    characters = enumerate(without_escapes(text))
    return "".join(INVISIBLE[0] if is_mark(text, at) else c for at, c in characters)


def with_mixed_words(text, table):
    def translated(character):
        base, *accents = unicodedata.normalize("NFD", usual(character))
        return unicodedata.normalize("NFC", base.translate(table) + "".join(accents))

    parts = []
    for _, group in groupby(text, lambda c: is_wordy(c) or c in INVISIBLE):
        word = "".join(group)
        scripts = {unicodedata.name(usual(c)).split()[0] for c in word if c.isalpha()}
        is_mixed = len(scripts & {"LATIN", "CYRILLIC", "GREEK"}) > 1
        parts.append("".join(map(translated, word)) if is_mixed else word)
    return "".join(parts)


def readings(text):
    unmarked = {text, without_escapes(text), without_markup(text)}
    tables = (TO_LATIN, TO_CYRILLIC)
    return unmarked | {with_mixed_words(one, table) for one in unmarked for table in tables}


def plain(text):
    text = "".join(map(usual, (c for c in text if c not in INVISIBLE)))
    text = unicodedata.normalize("NFD", text).casefold().replace("i\u0307", "i")
    text = text.replace("’", "'").replace("‘", "'").replace("“", '"').replace("”", '"')
    return re.sub(r"\s+", " ", unicodedata.normalize("NFC", text))


def bare(text):
    return "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))


def is_wordy(character):
    unspaced = unicodedata.name(character, "").startswith(("CJK", "HIRAGANA", "KATAKANA", "THAI"))
    category = unicodedata.category(character)
    return not unspaced and (category[0] == "L" or category in ("Nd", "Mn", "Mc"))


def has_phrase(text, entry, *, word=True, exact=False):
    texts = [text] if exact else readings(text)
    return any(has_phrase_as_written(one, entry, word, exact) for one in texts)


def has_phrase_as_written(text, entry, word, exact):
    forms = {entry} if exact else {plain(entry), bare(plain(entry))}
    for start in range(len(text)):
        for end in range(start + 1, len(text) + 1):
            span = text[start:end]
            after = text[end : end + 1]
            if (span if exact else plain(span)) not in forms:
                continue
            if not exact and (span[0] in INVISIBLE or span[-1] in INVISIBLE):
                continue
            visible_after = text[end:].lstrip(INVISIBLE)[:1]
            if not exact and visible_after and unicodedata.combining(visible_after):
                joined = unicodedata.normalize("NFC", plain(span) + visible_after)
                if len(joined) == len(plain(span)) or (word and is_wordy(entry[-1])):
                    continue  # the accent makes it another letter
            left = start == 0 or not is_wordy(entry[0]) or not is_wordy(text[start - 1])
            right = not after or not is_wordy(entry[-1]) or not is_wordy(after)
            if not word or (left and right):
                return True
    return False


def has_copy(text, source, run):
    """Only for texts in which no word is glued to a script without spaces."""

    def words_of(written):
        """Returns the words with the numbers of lists, and without."""
        unnumbered = re.sub(r"(?<![^\W_])\d{1,3}[.)] ", " ", plain(written))
        return [re.findall(r"[^\W_]+", one) for one in (plain(written), unnumbered)]

    _, words = words_of(source.rstrip())
    length = min(run, len(words))
    runs = [" ".join(words[at : at + length]) for at in range(len(words) - length + 1)]
    said = [" ".join(one) for reading in readings(text) for one in words_of(reading)]
    return length > 1 and any(f" {copy} " in f" {one} " for copy in runs for one in said)


def breaks(text, rule):
    """`rule` is the JSON of a ban, or of another rule that selects text."""
    exact = rule.get("exact", False)
    return (
        any(has_phrase(text, entry, exact=exact) for entry in rule.get("words", ()))
        or any(has_phrase(text, s, word=False, exact=exact) for s in rule.get("substrings", ()))
        or any(re.search(pattern, text) for pattern in rule.get("regex", ()))
        or any(has_copy(text, source, rule["run"]) for source in rule.get("copies", ()))
        or any(character in text for character in rule.get("chars", ""))
    )
