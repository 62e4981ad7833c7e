"""What a ban means, by brute force. It shares no code with the matchers."""

import re
import unicodedata

INVISIBLE = "\u200b\u00ad\u2060"


def plain(text):
    text = "".join(c for c in text if c not in INVISIBLE)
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
    forms = {entry} if exact else {plain(entry), bare(plain(entry))}
    for start in range(len(text)):
        for end in range(start + 1, len(text) + 1):
            span, after = text[start:end], text[end : end + 1]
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

    def runs(of):
        words = [w for w in re.findall(r"[^\W_]+", plain(of)) if not re.fullmatch(r"\d{1,3}", w)]
        return {tuple(words[at : at + run]) for at in range(len(words) - run + 1)}

    return bool(runs(text) & runs(source))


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
