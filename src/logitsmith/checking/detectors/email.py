"""`email`."""

from collections.abc import Iterator, Sequence

from logitsmith.checking.detectors.hosts import LABEL, Domains
from logitsmith.checking.detectors.recognizer import Recognizer, Span, Spared, SparedKeys
from logitsmith.checking.detectors.syntax import ALNUM, LETTER, START, Lead, compiled

_NAME = rf"{START}{ALNUM}(?:[{ALNUM}_+'’\-]|%(?!40)|\.(?!\.)|\\_)*+(*SKIP)"
_AT = r"(?:\\?@|%40)"  # as Markdown and a link's query escape it
_ADDRESS = compiled(rf"{_NAME} {_AT} (?:{LABEL}\.(?={ALNUM}))+ (?P<ending>{LETTER}{{2,}}+)")
_IN_LINK = Lead(r"""\w+:// (?:[\w.%+\-]*:[^\s/"',|]*)?""")  # as in https://user:password@host
_PICTURES = ("png", "jpg", "jpeg", "gif", "svg", "webp")  # as in logo@2x.png


class Email(Recognizer):
    name = "email"
    finds = "email addresses"
    clue = compiled("@|%40")
    open_end = compiled(rf"{ALNUM}[{ALNUM}._%+'’@\\\-]*+(*SKIP)\Z")
    beginning = compiled(rf"{_NAME} (?: {_AT}[{ALNUM}.\-]*+ | (?<=[._+]{LETTER}{{2,}}\d*) ) \Z")

    def spans(self, text: str, start: int) -> Iterator[Span]:
        for found in _ADDRESS.finditer(text, start):
            is_picture = found["ending"].lower() in _PICTURES
            is_repository = found[0].startswith("git@")
            if not (is_picture or is_repository or _IN_LINK.precedes(text, found.start())):
                yield found.span()

    def key(self, value: str) -> str:
        return value.replace("\\", "").replace("%40", "@").replace("’", "'").casefold()

    def spared(self, allowed: Sequence[str], sources: Sequence[str]) -> Spared:
        return _SparedAddresses(self, allowed, sources)


class _SparedAddresses(SparedKeys):
    def __init__(self, email: Email, allowed: Sequence[str], sources: Sequence[str]) -> None:
        super().__init__(email, [*allowed, *sources])
        self._domains = Domains(allowed)

    def __contains__(self, value: str) -> bool:
        _, _, host = self._recognizer.key(value).rpartition("@")
        return super().__contains__(value) or self._domains.cover(host)
