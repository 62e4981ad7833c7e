"""The `require` rules of one answer that an upstream writes.

As on our own engines, a missing phrase gets a bias that rises as room runs out. Here it can act
only where the phrase begins with one of the upstream's alternatives, so it is said where it fits.
"""

from logitsmith.backends.remote.upstream.exchange import Piece
from logitsmith.backends.remote.upstream.top import candidates
from logitsmith.checking.goals.progress import Progress
from logitsmith.rules.compiled.requirements import Requirement

_FAVOURED = 16  # of a rule's phrases
_TELLING = 4  # letters of a phrase that a token must have, unless it is all of it


def tokens_in(text: str) -> int:
    """Guesses how many tokens a text takes."""
    return -(-len(text.encode()) // 5)


class Required(Progress[Requirement]):
    """The state of one passage's `require` rules."""

    def waive(self) -> None:
        self._searches = []

    def last_resort(self, position: int, text: str, turn: int) -> str:
        """Returns the missing phrases as they may follow a text. Each `turn` tries another way."""
        phrases = [r.phrases[turn % len(r.phrases)] for r in self.missing(position)]
        lead = ("\n", " - ")[turn % 2] if turn else " " if text[-1:].strip() else ""
        return lead + ", ".join(phrases) if phrases else ""

    def favoured(self, piece: Piece, position: int, room: int, text: str) -> str:
        """Returns a missing phrase that with its bias would have come in place of a piece."""
        if piece.logprob is None or not (missing := self.missing(position)):
            return ""
        bias = self.bias(position, room)
        lead = " " if text[-1:].strip() else ""
        spellings = [lead + p for requirement in missing for p in requirement.phrases[:_FAVOURED]]
        if any(s.lower().startswith(piece.text.lower()) for s in spellings if piece.text.strip()):
            return ""  # the model is on its way there
        for other, (logprob, _) in candidates(piece.top, "answer").items():
            for spelling in spellings if logprob + bias > piece.logprob else ():
                if spelling.startswith(other) and (other == spelling or len(other) > _TELLING):
                    return spelling
        return ""
