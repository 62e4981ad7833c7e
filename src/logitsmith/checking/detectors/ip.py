"""`ip`: an IP address of either version."""

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address

from logitsmith.checking.detectors.recognizer import Recognizer, Span
from logitsmith.checking.detectors.syntax import END, LETTER, START, Lead, compiled

_HEX = "[0-9A-Fa-f]"
_FOUR = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
_ADDRESS = compiled(
    rf"""{START}
    (?: (?<!\d\.) (?P<four>{_FOUR})
      | (?<!:|\.\d*) (?: {_HEX}{{1,4}} | (?=::) )
        (?: ::?(?:{_FOUR}|{_HEX}{{1,4}}+) ){{1,7}}+ (?:::)?
    ) {END} (?!\.\d)"""
)
_CALLED_VERSION = Lead(
    rf"""(?: version | ver | v | release | build | firmware | section | chapter | clause | oid
           | upgrade | downgrade | driver )[sd]?
         (?: \W{{1,3}} (?: number | is | to | from ) ){{0,2}} \W{{0,4}}
       | {LETTER}++ (?: [=~<>]= | @v ) | (?<![./]) (?-i:[A-Z][A-Za-z]+) /"""
)
# Names and slices in code have two colons too: Face::Add, a[1::2].
_SURELY_SIX = compiled(rf"(?=.*\d)(?:.*{_HEX}{{4}}|(?:.*{_HEX}:){{3}})")


class Ip(Recognizer):
    name = "ip"
    finds = "IP addresses of both versions"
    clue = compiled(r"[0-9]")
    open_end = compiled(rf"{START}(?:{_HEX}{{1,4}}+|(?=:))(?:[.:][0-9A-Fa-f.:]{{0,48}}+)?\Z(?<=.)")
    beginning = compiled(
        rf"{START}(?<!\d\.)(?:(?:[0-9]{{1,3}}\.){{3}}|(?:{_HEX}{{4}}:){{2}}[0-9A-Fa-f:]{{0,30}})\Z"
    )

    def spans(self, text: str, start: int) -> Iterator[Span]:
        for found in _ADDRESS.finditer(text, start):
            if found["four"]:
                is_meant = not _CALLED_VERSION.precedes(text, found.start())
            elif found[0] == "::1":
                is_meant = not text.endswith(("[", ",", ", "), 0, found.start())
            else:
                is_meant = bool(_SURELY_SIX.match(found[0]))
            if is_meant and self.key(found[0]):
                yield found.span()

    def key(self, value: str) -> str:
        """It is empty for a text that is no address."""
        with suppress(ValueError):
            return str(ip_address(value))
        return ""
