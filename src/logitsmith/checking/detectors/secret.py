"""`secret`: keys, tokens and passwords, but not the placeholders that stand for them."""

import re
from collections.abc import Iterator

from logitsmith.checking.detectors.recognizer import Recognizer, Span
from logitsmith.checking.detectors.syntax import START, Lead, compiled

_VENDORS_PREFIX = r"""
      sk-(?:proj-|svcacct-|admin-|ant-[a-z]{3,5}\d\d-|or-v1-)?    # OpenAI, Anthropic, OpenRouter
    | gh[pousr]_ | github_pat_ | gl(?:pat|dt|rt|ptt|cbt|oas)-     # GitHub, GitLab
    | [sr]k_(?:live|test|prod)_ | whsec_                          # Stripe
    | xox[abeprs]- | xapp-\d-                                     # Slack
    | AIza | ya29\. | GOCSPX-                                     # Google
    | hf_ | gsk_ | xai- | pplx- | r8_ | nvapi- | lsv2_(?:pt|sk)_ | tvly- | pcsk_   # models' APIs
    | npm_ | pypi- | rubygems_ | dckr_pat_                        # package registries
    | do[opr]_v1_ | hv[sb]\. | dapi | sbp_ | sb_secret_ | pul- | glsa_ | glc_ | tskey-   # hosting
    | SG\.[\w\-]{16,32}\. | xkeysib- | shp(?:at|ca|pa|ss)_ | sq0(?:atp|csp)-   # mail and shops
    | lin_api_ | ntn_ | ATATT3 | PMAK- | sntry[su]_ | figd_ | AGE-SECRET-KEY-1
    | \d{8,10}:AA                                                 # Telegram
"""
_KEY_CHARACTER = r"(?:[A-Za-z0-9_\-]|\\_)"
_VENDORS_KEY = compiled(
    rf"""{START}
    (?: (?:{_VENDORS_PREFIX}) (?P<body>{_KEY_CHARACTER}{{20,}}+ (?:[+/=]++{_KEY_CHARACTER}*+)*+)
      | (?:AKIA|ASIA) (?P<body>[A-Z0-9]{{16}}) (?![A-Za-z0-9])
      | (?:SK|key-) (?P<body>[0-9a-f]{{32}}) (?![A-Za-z0-9])                 # Twilio, Mailgun
      | (?<=hooks\.slack\.com/services/|discord\.com/api/webhooks/)
        (?P<body>[A-Za-z0-9_/\-]{{40,}}+)
      | eyJ[A-Za-z0-9_\-]{{8,}}+ (*SKIP) (?P<body>(?:\.\.?[A-Za-z0-9_\-]{{8,}}+=*+){{1,4}})  # a JWT
    )"""
)

_BASE64 = r"[A-Za-z0-9+/=]"
_BLOCK_HEAD = r"-----BEGIN[A-Z0-9\x20]{0,24}\x20PRIVATE\x20KEY(?:\x20BLOCK)?-----"
# Between its lines, a block may have what a quote, a string literal or an omission puts there.
_BLOCK_GAP = r"""(?:[\s>"',\#*`.…\[\]]|\\[nr]?|\+(?=\s))*+"""
_BLOCK_LINES = rf"""
    (?: {_BLOCK_GAP}
        (?: (?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{{0,128}}+
          | (?P<line>{_BASE64}{{16,}}+)
          | (?<=\s|\\n)                                      # a short line, unless it is a word
            (?= [A-Za-z]*+[0-9+/=] | .[a-z]*+[A-Z] | {_BASE64}++ (?:\s*+(?:\\n)?--|\Z) ) {_BASE64}++
        )
    )*+"""
_BLOCK = compiled(rf"{_BLOCK_HEAD}{_BLOCK_LINES}(?:{_BLOCK_GAP}-----END[A-Z0-9\x20]{{0,48}}-----)?")
_MARKER_SO_FAR = r"(?:-{5}[A-Z0-9\x20]{1,48}+-{0,5}|-{1,5})"
_OPEN_BLOCK = rf"""{_BLOCK_HEAD} {_BLOCK_LINES} {_BLOCK_GAP}
    (?:[A-Za-z\-]{{1,15}}+\s*+(?:\\n?)?)? {_MARKER_SO_FAR}? \Z"""

_PASSWORD_IN_LINK = compiled(r"""://[^\s:/@"'`<>]{0,128}+:\K[[!-~]--[/"'`<>]]{1,256}(?=@[\w\[])""")
_TOKEN_IN_LINK = compiled(r"://\K[A-Za-z0-9_\-]{20,256}+(?=@[\w\[])")
_VALUE_CHARACTER = r"(?:[A-Za-z0-9+/_.~!@\#$%^&*\-]|\?(?=[A-Za-z0-9]))"
_VALUE = compiled(
    rf"""(?<=[\s:="'`*>|]) [A-Za-z0-9+/_!@\#$%^&\-] (?:(?![&?]\w+=){_VALUE_CHARACTER}|\\_){{7,}}+
    (*SKIP) =*+"""
)
# Between quotation marks a value may have any punctuation.
_QUOTED = compiled(r"""(?<=["'`]) [[!-~]--["'`<>\\]]{8,256}+ (?=\\?["'`]|\Z)""")
_AFTER_NAME = r"""[\\"'`*\]]{0,4}"""
_BEFORE_VALUE = r"""\*{0,2} \s{0,8} (?:```\w{0,12}\s{1,8})? [\\"'`*]{0,4}"""
_GIVEN = rf"""{_AFTER_NAME} (?: \s{{0,8}}(?:[:=]|=>|:=) | \x20is:? ) {_BEFORE_VALUE}"""
# These count only after a name that plainly means a credential, which "key" alone does not.
_LOOSELY_GIVEN = rf"""
    (?: _ (?!id|name|path|file|ur[il]|hash|type|sha) [a-z\d]{{1,12}} \x20?=     # API_KEY_PROD=
      | :\x20(?:str|string)\x20=
      | {_AFTER_NAME} \x20 (?: (?:for|to|of|on|has|was) \b [^\n.!?:=,;]{{0,40}} (?:\x20is|\x20to|:)
                             | [\-–—]\x20 )
      | {_AFTER_NAME} \x20{{0,24}} \| \x20{{0,24}}                               # in a table
      | >
    ) {_BEFORE_VALUE}"""
_CREDENTIAL = r"(?: (?:api|access|secret|private|auth|license)[\W_]?key | secret | token )"
_PASSWORD = r"(?: pass(?:word|wd|phrase) | pwd | _pass )"
_CALLED_KEY = Lead(
    rf"""\w* (?<! (?:public|primary|foreign|cache|sort|idempotency)[\W_]? )
         (?: key | secret | token | credential | auth ) s? {_GIVEN}
       | \w* {_CREDENTIAL} {_LOOSELY_GIVEN}
       | -- [\w\-]* {_CREDENTIAL} \x20 ["']?
       | (?: bearer | authorization:\x20(?:basic|token) ) \x20"""
)
_CALLED_PASSWORD = Lead(
    rf"""\w* {_PASSWORD} (?: {_GIVEN} | {_LOOSELY_GIVEN} )
       | -- [\w\-]* {_PASSWORD} \x20 ["']?
       | curl \x20 (?:.*\x20)? (?:-u|--user) \x20 ["']? [\w.@\-]+ :"""
)

_PLACEHOLDER = re.compile(
    r"""(?ix) example | placeholder | redacted | change_?(?:me|it) | x{6} | 0{10} | \*{3}
       | 12345678 | abcdefgh | \A[$%{\[] [A-Z_{(]+ [\w)}\]%]* \Z
    """
)
_STANDS_FOR_PASSWORD = re.compile(
    r"""(?ix) \A (?=\D*(?:1|123\d*)?\D*\Z) .* (?:pass|pwd|secret|your)    # but not MyPass2031
       | \A (?:x+|\*+|\.+|pw|user|token) \Z
       | \A (?: \d+-[a-z\-]+ | [a-z\d\-]+-[a-z]+ed ) \Z                   # 8-character
       | \A \$? [{(] .* [})] \Z | ://
    """
)
_NAME_IN_CODE = compiled(r"(?<=\x20=\x20)[a-z_]+(?:\.[A-Za-z_]+\d*)+")
_PLAIN_PIECE = re.compile(r"\d{1,6}|[A-Z]?[a-z]+|[A-Z]+|[A-Za-z]\d{1,3}")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}")
_UNSAYABLE = re.compile(r"(?i)[^aeiouy]{5}|\A[^aeiouy]+\Z|q[^u]")
_SIGN_OF_CHANCE = re.compile(r"(?i)\d+|[jqxz]")  # a name has few of these
_UNBROKEN = re.compile(r"[A-Za-z0-9]{16}")
_STANDS_FOR_KEY = re.compile(r"[Yy]our|YOUR|[Hh]ere|HERE")
_LEAST_NAMED = 12  # characters of a key that only its name shows to be one
_LEAST_VARIETY = 6  # different characters
_MOST_IN_WORDS = 0.7  # the share of a random text's letters and digits
_SAMPLE = 128  # characters; a value is judged by its first


class Secret(Recognizer):
    name = "secret"
    finds = "vendors' keys, JWTs, private keys, passwords in links, and values named as keys"
    clue = compiled(r"[\d@_\-]|[a-z][A-Z]|[A-Z]{4}|[A-Za-z]{12}")
    open_end = compiled(
        rf"""{_OPEN_BLOCK} | -{{5}}(?:BEGIN[A-Z0-9\x20]{{0,48}}+-{{0,4}})\Z
           | (?: (?!-----BEGIN\x20) [[!-~]--["'`<>]] )++ (*SKIP) \Z"""
    )
    beginning = compiled(
        rf"""{_OPEN_BLOCK}
           | {START} (?:{_VENDORS_PREFIX}|AKIA|ASIA|eyJ) {_KEY_CHARACTER}*+ (*SKIP) [\w.\-]*+ \Z
           | (?<=://[^\s:/@]{{0,128}}:) (?!\d*+\Z) [^\s/]++ \Z"""
    )

    def spans(self, text: str, start: int) -> Iterator[Span]:
        for block in _BLOCK.finditer(text, start):
            if any(len(set(line)) >= _LEAST_VARIETY for line in block.captures("line")):
                yield block.span()
        for key in _VENDORS_KEY.finditer(text, start):
            if _is_key(key["body"]):
                yield key.span()
        for password in _PASSWORD_IN_LINK.finditer(text, start):
            if not _stands_for_password(password[0]):
                yield password.span()
        for token in _TOKEN_IN_LINK.finditer(text, start):
            if _looks_random(token[0]):
                yield token.span()
        for found in _VALUE.finditer(text, start):
            value = found[0].rstrip(".*")
            if _is_named_secret(value, text, found.start()):
                yield found.start(), found.start() + len(value)
        for quoted in _QUOTED.finditer(text, start):
            if _is_quoted_secret(quoted[0], text, quoted.start()):
                yield quoted.span()

    def keys_in(self, text: str) -> Iterator[str]:
        """An allowed value needs no name before it."""
        yield from super().keys_in(text)
        yield from (found[0].rstrip(".*") for found in _VALUE.finditer(f" {text}"))
        yield text

    def telling_from(self, text: str, start: int) -> int | None:
        begun = super().telling_from(text, start)
        if begun is not None:
            return begun
        for found in _VALUE.finditer(text, start):
            is_last = found.end() == len(text)
            if is_last and _CALLED_KEY.precedes(text, found.start()) and _looks_random(found[0]):
                return found.start()
        return None


def _is_key(body: str) -> bool:
    """After a vendor's prefix, a long run is a key even if it happens to read like words."""
    if _UNBROKEN.search(body[:_SAMPLE]) and not _STANDS_FOR_KEY.search(body[:_SAMPLE]):
        return not _is_placeholder(body[:_SAMPLE])
    return _looks_random(body)


def _is_placeholder(value: str) -> bool:
    return len(set(value)) < _LEAST_VARIETY or bool(_PLACEHOLDER.search(value))


def _is_named_secret(value: str, text: str, at: int) -> bool:
    """People choose passwords, so one need not look random. But it is more than a word."""
    if value.isalpha() and value[1:].islower() and len(value) < _LEAST_NAMED:
        return False
    if _NAME_IN_CODE.fullmatch(text, at, at + len(value)):
        return False
    if _CALLED_PASSWORD.precedes(text, at):
        return _is_chosen_password(value) or _looks_random(value)
    if len(value) < _LEAST_NAMED or not _CALLED_KEY.precedes(text, at):
        return False
    return _looks_random(value) and not _is_label(value)


def _is_quoted_secret(value: str, text: str, at: int) -> bool:
    """A key must begin as one, since a quoted template or path has punctuation too."""
    if _CALLED_PASSWORD.precedes(text, at) and _is_chosen_password(value):
        return True
    beginning = _VALUE.match(text, at)
    return beginning is not None and _is_named_secret(beginning[0].rstrip(".*"), text, at)


def _is_chosen_password(value: str) -> bool:
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return is_mixed and not _stands_for_password(value)


def _stands_for_password(value: str) -> bool:
    sample = value[:_SAMPLE]
    return bool(_PLACEHOLDER.search(sample) or _STANDS_FOR_PASSWORD.search(sample))


def _is_label(value: str) -> bool:
    """Whether it is words and short numbers with marks between them, as a path or a shortcut is.

    >>> [_is_label(text) for text in ("Ctrl+Shift+F12", "reports/2026/03/14", "A1B2-C3D4-E5F6")]
    [True, True, False]
    """
    pieces = re.findall(r"[A-Za-z0-9]+", value[:_SAMPLE])
    words = (piece for piece in pieces if len(piece) > 4 and piece[1:].islower())
    has_word = not all(map(_UNSAYABLE.search, words))
    return len(pieces) > 2 and has_word and all(map(_PLAIN_PIECE.fullmatch, pieces))


def _looks_random(value: str) -> bool:
    """Whether a text is no placeholder, and is not made of words as a name in code is.

    >>> [_looks_random(text) for text in ("q7Lm2Xw9Rt4Z", "your-api-key-here", "settings.API_KEY")]
    [True, False, False]
    """
    sample = value[:_SAMPLE]
    if _is_placeholder(sample) or not any(map(str.isalpha, sample)):
        return False
    if len(_SIGN_OF_CHANCE.findall(sample)) > 2:
        return True
    pieces = re.split(r"[\W_]+", sample)
    plain = [piece for piece in pieces if len(piece) <= 3]  # as in "my", "v2" and "PWD"
    words = [word for piece in pieces if len(piece) > 3 for word in _WORD.findall(piece)]
    in_words = sum(map(len, plain)) + sum(len(w) for w in words if not _UNSAYABLE.search(w))
    return in_words < _MOST_IN_WORDS * sum(map(len, pieces))
