"""`link`: whatever a page of Markdown or HTML would link to or fetch."""

import html
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

import regex
from publicsuffixlist import PublicSuffixList

from logitsmith.checking.detectors.hosts import LABEL, Domains
from logitsmith.checking.detectors.recognizer import Recognizer, Span, Spared, SparedKeys
from logitsmith.checking.detectors.syntax import ALNUM, START, compiled
from logitsmith.checking.match import Mending
from logitsmith.text.names import shared_start, without_closing_punctuation

_CHARACTER = rf"""(?:[{ALNUM}[!-~]--[<>"`|\[\]\\]]|\\[[!-~]--[\w"]]|\\_)"""
# In a list, a link ends where the next begins. One in single quotes ends with them.
_REST = rf"(?:(?![,;](?i:https?)://){_CHARACTER})*+"
_REST_IN_QUOTES = rf"(?:(?!'(?!{ALNUM})){_CHARACTER})*+"
_ATTRIBUTE = r"(?i:href|src|srcset|action|poster|background)\s*=\s*"
_IN_BRACKETS = r"(?<=\]\(\s*|(?i:url)\(\s*['\"]?)"
_IN_DEFINITION = r"(?<=(?m:^)[\x20>*\-]{0,16}\[[^\]\n]{1,999}\]:\s*<?)"
_SCHEME = r"(?i:https?|ftp|wss?|file|mailto|tel|sms|data|blob|javascript|vbscript):"
# Where markup says that an address follows, a browser takes any text for one.
_TARGET = rf"""(?<=[\s"'(=<:]) (?:
      (?<={_ATTRIBUTE}\\?") (?:[^"\\]|\\(?!")){{1,2048}}+
    | (?<={_ATTRIBUTE}') [^']{{1,2048}}+
    | (?<=\]\(\s*<) [^<>\n]{{1,2048}}+
    | (?<=<) (?=(?i:javascript|vbscript|data):) [^\s<>]++
    | (?=\S)
      (?: {_IN_BRACKETS} (?!['"<]) (?:[^\s()\\]|\\\S?|\([^\s()]*+\)?)++
        | (?<=<[^<>]{{1,200}}\s{_ATTRIBUTE}) (?!\\?['"]) [^\s>]++
        | {_IN_DEFINITION} (?=/|[A-Za-z]{{0,16}}+(?:[\\&]|:(?!//))) [^\s>]++
      )
)"""
_LINK = compiled(
    rf"""  (?P<target>{_TARGET})
         | {START} (?P<quoted>(?<=(?<!{ALNUM})'))?+
           (?: (?: [A-Za-z][A-Za-z0-9+]{{1,15}}:\\?/\\?/ | (?i:mailto:|www\.) | (?i:tel:)(?=[+\d]) )
               (?:\[[0-9A-Fa-f:]++\]|(?=[\w/%])) (?(quoted){_REST_IN_QUOTES}|{_REST})
             | (?<![@/\\]|{ALNUM}[._\-]) (?P<slashes>//)?
               (?P<host>{LABEL}(?:\.{LABEL})++) (?![@_(]|[+%][\w.+%\-]{{0,64}}@)
               (?P<path>(?::\d{{1,5}})?(?:[/?\#](?(quoted){_REST_IN_QUOTES}|{_REST}))?)
           )"""
)
_ANY_TARGET = compiled(_TARGET)
_ADDRESS = compiled(rf"\.{{0,2}}/|[\\&%]|{_SCHEME}|[\w.\-]++(?:/|://)")
_ELSEWHERE = compiled(rf"[/\\]{{2}}|{_SCHEME}")
_IN_MARKDOWN = compiled(r"(?<=\]\(\s*<?)[A-Za-z][A-Za-z0-9+.\-]++:(?![:\d])\S")  # any scheme
_UNSEEN = compiled(r"\A[\x00-\x20]+|[\t\n\r]")  # by a browser
_POSSESSIVE = compiled(r"(?:\w+://)?[^/?\#]*\K's\Z")
_BETWEEN_LINKS = compiled(r"[\s,(]+")
_SPACE = compiled(r"\s")
_MAIL_HOST = compiled(r"@([^?&,]*)")
_NUMBERED_HOST = compiled(r"\d{1,3}(?:\.\d{1,3}){3}")
# Without a path, a name is a host only if its ending is a country's or one of these. Most of the
# other endings are English words, which code puts after a dot: user.name, button.click.
_USUAL_ENDING = compiled(
    """com | org | net | edu | gov | mil | int | info | biz | app | dev | xyz | online | site | shop
     | store | tech | cloud | blog
     | (?! py | sh | md | rs | pl | pm | so | cc | ml | mk | ps | tf | ac | am   # files' endings
         | id | do | is | as | at | to ) .."""
)
_NO_HOST = compiled(r"(?i:(?:asp|vb|ado)\.net|(?:self|this|java|System)\..*)|.*\.\p{Lu}\p{Ll}+")
_PARTS = compiled(
    r"(?s)(?P<scheme>(?i:https?:)?//)?(?P<www>(?i:www\.))?(?P<authority>[^/?\#]*)(?P<rest>.*)"
)
_OTHER_SCHEME = compiled(r"\A(?i:wss?|s?ftps?):(?=//)")
_ESCAPE = compiled(r"\\(?=[[!-~]--[A-Za-z0-9]])")
_ENTITY = compiled(r"&\#?\w{1,8};")
_PORT = compiled(r"\.?(?::\d*)?\Z")
_MOST_OFFERED = 64  # links, to a model that has invented one
_AFTER_LINK = (" ", "\n", ". ", ".\n", ", ", ")", ">", '"', "]", "`", "*")


class Link(Recognizer):
    name = "link"
    finds = "links, also bare domains and the targets of Markdown and HTML"
    clue = compiled(r"\.\S|[:/\\&%]")
    open_end = compiled(rf"[{ALNUM}/] (?:{_CHARACTER}|(?<=//)\[[0-9A-Fa-f:]*+\]?)*+ (*SKIP) \\? \Z")
    beginning = compiled(rf"{START}(?i:https?://|www\.){_CHARACTER}*+(*SKIP)\Z")
    is_private = False

    def __init__(self) -> None:
        self._suffixes = PublicSuffixList(accept_unknown=False, only_icann=True)

    def spans(self, text: str, start: int) -> Iterator[Span]:
        while found := _LINK.search(text, start):
            first = found.start()
            start = found.end()
            if found["target"] and _is_address(found):
                is_in_css = text[first - 1] in "'\"" and found[0].endswith(text[first - 1])
                yield first, found.end() - is_in_css
            elif found["target"]:  # a file's name or an anchor, but a link may stand in it
                yield from self._spans_inside(text, first, found.end())
            elif not found["host"] or self._is_host(found["host"], found):
                link = without_closing_punctuation(found[0])
                possessive = _POSSESSIVE.match(link)
                yield first, first + (possessive.start() if possessive else len(link))
            else:
                start = found.end("host")

    def open_from(self, text: str, start: int) -> int:
        targets = _ANY_TARGET.finditer(text, start)
        first = next((found.start() for found in targets if found.end() == len(text)), len(text))
        return min(first, super().open_from(text, start))

    def further_links(self, value: str) -> Iterator[str]:
        """Yields what a page may take for links of their own inside a match.

        A srcset lists several. And if a quote or a bracket is never closed, the text after it is no
        part of a target at all.
        """
        plain = _decoded(value).strip()
        for piece in _BETWEEN_LINKS.split(plain)[1:]:
            if _ELSEWHERE.match(piece):
                yield without_closing_punctuation(piece)
        if space := _SPACE.search(plain):
            rest = _BETWEEN_LINKS.sub(" ", plain[space.start() :])
            yield from (rest[start:end] for start, end in self.spans(rest, 0))

    def key(self, value: str) -> str:
        """A link is the same with or without its scheme, its www and its last slash."""
        plain = _ENTITY.sub(lambda entity: html.unescape(entity[0]), value.strip())
        parts = _PARTS.fullmatch(plain)
        assert parts is not None
        authority = parts["authority"].replace("\\_", "_").lower()
        return (authority + unquote(_ESCAPE.sub("", parts["rest"]))).rstrip("/")

    def keys_in(self, text: str) -> Iterator[str]:
        """A link to a place in a page also spares the link to the page."""
        for key in super().keys_in(text):
            yield key
            yield key.partition("#")[0].rstrip("/")

    def spared(self, allowed: Sequence[str], sources: Sequence[str]) -> Spared:
        return _SparedLinks(self, allowed, sources)

    def _spans_inside(self, text: str, start: int, end: int) -> Iterator[Span]:
        for first, last in self.spans(f"\n{text[start:end].replace('(', ' ')}", 1):
            yield start + first - 1, start + last - 1

    def _is_host(self, host: str, found: "regex.Match[str]") -> bool:
        has_path = "/" in found["path"]
        if _NUMBERED_HOST.fullmatch(host):
            is_range = found["path"][1:].rstrip(".,").isdecimal()  # as in 10.0.0.0/8
            return bool(found["slashes"]) or (has_path and not is_range)
        suffix = self._suffixes.publicsuffix(host)
        if not suffix:
            return False
        if found["slashes"]:
            return True
        if _NO_HOST.fullmatch(host):
            return False
        is_registered_below = "." in suffix  # as with .com.pl
        return has_path or is_registered_below or bool(_USUAL_ENDING.fullmatch(suffix))


def _is_address(target: "regex.Match[str]") -> bool:
    plain = _UNSEEN.sub("", _decoded(target[0]))
    return bool(_ADDRESS.match(plain) or _IN_MARKDOWN.match(target.string, target.start()))


def _decoded(target: str) -> str:
    """Returns it without HTML's and Markdown's escapes. A browser reads a backslash as a slash."""
    return html.unescape(_ESCAPE.sub("", target.replace("\\\\", "//")))


class _SparedLinks(SparedKeys):
    def __init__(self, link: Link, allowed: Sequence[str], sources: Sequence[str]) -> None:
        super().__init__(link, [*allowed, *sources])
        self._link = link
        self._domains = Domains(allowed)
        self._sources = sources
        self._written: list[str] | None = None

    def __contains__(self, value: str) -> bool:
        if self._link.key(value) in self.keys:
            return True
        return self._is_covered(value) and all(
            self._link.key(link) in self.keys or self._is_covered(link)
            for link in self._link.further_links(value)
        )

    def _is_covered(self, link: str) -> bool:
        """Whether it leads only to allowed domains. A mail's copies must go to those too."""
        written = link.strip().replace("\\/", "/")
        if written.lower().startswith("mailto:"):
            hosts = _MAIL_HOST.findall(unquote(_decoded(written)))
            return bool(hosts) and all(map(self._domains.cover, hosts))
        parts = _PARTS.fullmatch(_OTHER_SCHEME.sub("", written))
        assert parts is not None
        return self._domains.cover(_PORT.sub("", (parts["www"] or "") + parts["authority"]))

    def mending(self, value: str) -> Mending | None:
        """Each source's link is offered with its scheme and without."""
        spellings = []
        for written in self._links_in_sources():
            scheme, slashes, address = written.partition("://")
            has_scheme = slashes and scheme.isalpha()
            spellings += [written, address] if has_scheme else [written]
            if not has_scheme and written[0].isalnum():
                spellings.append(f"https://{written}")
        shared = {spelling: len(shared_start([spelling, value])) for spelling in spellings}
        if not any(shared.values()):
            return None
        # The token in which the model left them may have begun a little earlier.
        nearest = sorted(shared, key=lambda spelling: -shared[spelling])[:_MOST_OFFERED]
        return Mending(0, tuple(link + after for link in nearest for after in _AFTER_LINK))

    def _links_in_sources(self) -> list[str]:
        if self._written is None:
            spans = ((text, span) for text in self._sources for span in self._link.spans(text, 0))
            self._written = list(dict.fromkeys(text[start:end] for text, (start, end) in spans))
        return self._written
