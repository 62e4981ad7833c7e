"""Joins what an upstream writes to the text that it was given to continue."""

from collections.abc import Iterator

from logitsmith.api.parts import Part
from logitsmith.backends.remote.upstream.exchange import (
    Batch,
    Finish,
    PartialReply,
    Piece,
    TopLogprobs,
)
from logitsmith.backends.remote.upstream.top import alternatives_in

_NO_COINCIDENCE = 32  # characters; a reply that begins with so long a prefill is repeating it


class Join:
    """Drops what one stream repeats: its prefill, or the space at which that was cut.

    Attributes:
        prefill: What to send. It ends before a last space, since models write a space together
            with the word after it, and templates trim it.
    """

    def __init__(self, written: PartialReply, *, repeats: bool, keeps_lines: bool = True) -> None:
        """Prepares for one stream.

        Args:
            written: The reply so far.
            repeats: Whether the upstream is known to begin with the prefill.
            keeps_lines: Whether it takes a prefill that ends in a line break. Anthropic does not.
        """
        text = written.open_text
        is_thought = written.part == "reasoning"
        sent = text.rstrip(" " if keeps_lines else None)
        self.prefill = (
            written._replace(reasoning=sent) if is_thought else written._replace(answer=sent)
        )
        self._part = written.part
        self._held: list[Piece] = []
        self._repeated = sent.strip() if repeats or len(sent) >= _NO_COINCIDENCE else ""
        # A template may have trimmed a paragraph's end too, and then the model writes that again.
        self._gap = text[len(sent) :] or ("\n\n" if text.endswith("\n\n") else "")
        self._is_trimmed = sent != text
        self._whole_gap = text[len(text.rstrip()) :]

    def mend(self, batch: Batch) -> Batch:
        if not (self._repeated or self._gap):
            return batch
        return [mended for event in batch for mended in self._mend(event)]

    def moved(self, top: TopLogprobs | None) -> TopLogprobs | None:
        """Returns the alternatives after the prefill, as they would be after the whole text."""
        return _moved_past(top, self._gap) if self._is_trimmed else top

    def _mend(self, event: Piece | Finish) -> Iterator[Piece | Finish]:
        if isinstance(event, Finish):
            yield from self._release()
            yield event._replace(top=None) if self._gap else event
        elif event.part != self._part:
            yield from self._release()
            yield event
        elif not self._repeated:
            yield from self._after_gap(event)
        else:
            self._held.append(event)
            text = "".join(piece.text for piece in self._held).lstrip()
            if text.startswith(self._repeated):
                rest = text[len(self._repeated) :]
                self._held = []
                self._repeated = ""
                self._gap = self._whole_gap
                if rest:
                    yield from self._after_gap(Piece(rest, event.part))
            elif not self._repeated.startswith(text):
                yield from self._release()

    def _release(self) -> Iterator[Piece]:
        """What was held is no repetition after all."""
        held = self._held
        self._held = []
        if held:
            self._repeated = ""
        for piece in held:
            yield from self._after_gap(piece)

    def _after_gap(self, piece: Piece) -> Iterator[Piece]:
        gap = self._gap
        text = piece.text
        if not gap:
            yield piece
        elif gap.startswith(text):
            self._gap = gap[len(text) :]
        else:
            self._gap = ""
            if text.startswith(gap) or gap.endswith(" "):
                text = text.removeprefix(gap).lstrip(" " if gap.endswith(" ") else "")
                piece = piece._replace(text=text, top=_moved_past(piece.top, gap))
            elif self._is_trimmed:  # the model has left the line break out, and it stands already
                piece = piece._replace(text=text.lstrip(), top=None)
            if piece.text:
                yield piece


def _moved_past(top: TopLogprobs | None, gap: str) -> TopLogprobs | None:
    moved = {
        text.removeprefix(gap): logprob
        for text, logprob, _ in alternatives_in(top)
        if text.startswith(gap) and text != gap
    }
    return moved or None


class PartOrder:
    """Keeps a thought before the answer. Otherwise a match could hide in an answer's two halves."""

    def __init__(self, part: Part | None) -> None:
        """`part` is where the stream begins."""
        self._has_answer = part == "answer"
        self._blanks: list[Piece] = []

    def mend(self, batch: Batch) -> Batch:
        mended: Batch = []
        for event in batch:
            if isinstance(event, Piece) and event.part == "reasoning":
                self._blanks = []
                mended.append(event._replace(text="") if self._has_answer else event)
            elif self._has_answer or (isinstance(event, Piece) and event.part == "tools"):
                mended.append(event)
            elif isinstance(event, Piece) and event.text.isspace() and len(self._blanks) < 8:
                self._blanks.append(event)  # a thought may yet follow
            else:
                mended += [*self._blanks, event]
                self._has_answer = True
        return mended
