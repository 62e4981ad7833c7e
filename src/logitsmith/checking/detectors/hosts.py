"""Host names: which text is one, and which of them a domain in `allow` covers."""

from collections.abc import Iterable

from logitsmith.checking.detectors.syntax import ALNUM, compiled

LABEL = rf"{ALNUM}++(?:-++{ALNUM}++)*+"

_DOMAIN = compiled(rf"(?:\*?\.|\*?@)?(?P<domain>{LABEL}(?:\.{LABEL})*+)")
_HOST = compiled(rf"{LABEL}(?:[._]{LABEL})*+")


class Domains:
    """The texts of `allow` that are a domain and nothing else. Each covers its subdomains.

    >>> domains = Domains(["acme.com", "https://other.org/a"])
    >>> [domains.cover(host) for host in ("Help.Acme.com", "acme.com.other.org", "other.org")]
    [True, False, False]
    """

    def __init__(self, allowed: Iterable[str]) -> None:
        found = (_DOMAIN.fullmatch(text.strip()) for text in allowed)
        self._names = {match["domain"].lower() for match in found if match}

    def cover(self, host: str) -> bool:
        """A host with any odd character is never covered, since a browser may end it there."""
        if not _HOST.fullmatch(host):
            return False
        labels = host.lower().split(".")
        return any(".".join(labels[first:]) in self._names for first in range(len(labels)))
