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
_VALUE_CHARACTER = r"[A-Za-z0-9+/_.~!@\#$%^&*\-]"
_VALUE = compiled(
    rf"""(?<=[\s:="'`*]) [A-Za-z0-9+/_!@\#$%^&\-] (?:(?!&\w+=){_VALUE_CHARACTER}|\\_){{7,}}+ (*SKIP)
    =*+"""
)
_GIVEN = r"""[\\"'`*\]]{0,4} (?: \s{0,8}(?:[:=]|=>|:=) | \x20is:? ) \*{0,2} \s{0,8} [\\"'`*]{0,4}"""
_CALLED_KEY = Lead(
    rf"""\w* (?<! (?:public|primary|foreign|cache|sort|idempotency)[\W_]? )
         (?: key | secret | token | credential | auth ) s? {_GIVEN}
       | (?: bearer | authorization:\x20(?:basic|token) ) \x20"""
)
_CALLED_PASSWORD = Lead(rf"\w* (?: pass(?:word|wd|phrase) | pwd | _pass ) {_GIVEN}")

_PLACEHOLDER = re.compile(
    r"""(?ix) example | placeholder | redacted | change_?(?:me|it) | x{6} | 0{10} | \*{3}
       | 12345678 | abcdefgh | \A[$%{\[] [A-Z_{(]+ [\w)}\]%]* \Z
    """
)
_STANDS_FOR_PASSWORD = re.compile(r"(?i)pass|pwd|secret|your|\A(?:x+|\*+|\.+|pw|user|token)\Z")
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
            if not (_PLACEHOLDER.search(password[0]) or _STANDS_FOR_PASSWORD.search(password[0])):
                yield password.span()
        for found in _VALUE.finditer(text, start):
            value = found[0].rstrip(".*")
            if _is_named_secret(value, text, found.start()):
                yield found.start(), found.start() + len(value)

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
    if _CALLED_PASSWORD.precedes(text, at):
        is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
        is_placeholder = _PLACEHOLDER.search(value) or _STANDS_FOR_PASSWORD.search(value)
        return (is_mixed and not is_placeholder) or _looks_random(value)
    return len(value) >= _LEAST_NAMED and _CALLED_KEY.precedes(text, at) and _looks_random(value)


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
