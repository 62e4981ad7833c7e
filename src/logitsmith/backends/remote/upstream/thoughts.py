"""Finds the thought in a chat's reply that comes as raw text, and writes such text again."""

from collections.abc import Iterator
from functools import cache

from logitsmith.api.parts import Part
from logitsmith.backends.remote.upstream.exchange import Batch, Finish, PartialReply, Piece
from logitsmith.formats.families import THINK, THOUGHTS
from logitsmith.formats.sections import Place, Section, State, Thought, read


class ThoughtMarkers:
    """The markers of one reply. Its prompt or its first words tell which family's they are."""

    def __init__(self, prompt: str) -> None:
        opened = (t for t in THOUGHTS if prompt.rstrip().endswith(t.opens.strip()))
        self.thought = next(opened, None)
        self._is_opened = self.thought is not None
        self.before: dict[Part, str] = {}  # each part, as the model wrote it

    def spell(self, written: PartialReply) -> str:
        """Returns what follows the prompt."""
        if written.part is None:
            return ""
        if (
            written.reasoning and not self.thought
        ):  # the client began it, so no marker has been seen
            self.thought = THINK
        thought = self.thought
        if not (thought and (written.reasoning or self._is_opened)):
            return self.before.get("answer", "") + written.answer
        text = self.before.get("reasoning", "" if self._is_opened else thought.opens)
        text += written.reasoning
        if written.part == "reasoning":
            return text
        usual = thought.closes + thought.again + "".join(thought.answers[:1])
        return text + self.before.get("answer", usual) + written.answer

    def start(self, written: PartialReply) -> State:
        """Returns the state in which the upstream goes on."""
        # After a rewind to the reply's very start, the model may open a thought after all.
        if written.part == "answer" and self.spell(written):
            return State(part="answer")
        if not (self.thought and (self._is_opened or written.reasoning)):
            return _any_family()
        thinking = _thinking(self.thought)
        return State(part="reasoning", exits=thinking.exits) if written.reasoning else thinking

    def note(self, marker: str) -> None:
        opened = (t for t in THOUGHTS if marker.strip() == t.opens.strip())
        self.thought = self.thought or next(opened, None)


class ThoughtReader:
    """Gives each piece of one stream its part, and drops the markers."""

    def __init__(self, markers: ThoughtMarkers, written: PartialReply) -> None:
        self._markers = markers
        self._place = Place(markers.start(written))
        self._text = ""
        self._held: list[tuple[int, Piece]] = []  # each after where it begins
        self._sent = 0  # characters
        self._part = written.part

    def mend(self, batch: Batch) -> Batch:
        mended: Batch = []
        for event in batch:
            place = self._place
            if isinstance(event, Finish):
                # What began like a marker was none, unless the next request is to finish it.
                is_cut = event.reason == "length" and (place.number or place.state.exits)
                end = place.hold if is_cut else len(self._text)
                mended += [*self._within(Section(place.state, place.start, end)), event]
            elif place.state.part == "answer" and place.start < place.hold:
                mended.append(event)
            else:
                mended += self._read(event)
        return mended

    def _read(self, piece: Piece) -> Iterator[Piece]:
        self._held.append((len(self._text), piece))
        self._text += piece.text
        self._place, ended = read(self._place, self._text)
        for section in ended:
            self._markers.note(section.marker)
            yield from self._within(section)
        place = self._place
        yield from self._within(Section(place.state, place.start, place.hold))
        self._held = [(at, held) for at, held in self._held if at + len(held.text) > self._sent]

    def _within(self, section: Section) -> Iterator[Piece]:
        """Yields what has not been sent of a section."""
        part = section.state.part
        first = max(section.start, self._sent)
        if not part or section.end <= first:
            return
        if part != self._part:
            self._markers.before.setdefault(part, self._text[self._sent : section.start])
        for at, piece in self._held:
            text = piece.text[max(first - at, 0) : max(section.end - at, 0)]
            if text == piece.text:
                yield piece._replace(part=part)
            elif text:
                yield Piece(text, part)
        self._sent = section.end
        self._part = part


@cache
def _thinking(thought: Thought) -> State:
    answers = [answer for t in THOUGHTS if t.opens == thought.opens for answer in t.answers[:1]]
    after = State(part="answer", first=dict.fromkeys(answers, State(part="answer")), skips="\n")
    closer = thought.closes.strip("\n") + thought.again
    exits = {space + closer: after for space in ("\n\n", "\n", "")}
    return State(part="reasoning", exits=exits, skips="\n")


@cache
def _any_family() -> State:
    """An opener in plain words counts only at a prompt's end: any model might begin so."""
    first: dict[str, State] = {}
    for thought in THOUGHTS:
        if "<" in thought.opens or thought.opens.startswith("["):
            for space in ("", "\n"):
                first.setdefault(space + thought.opens.rstrip("\n"), _thinking(thought))
            first |= dict.fromkeys(thought.answers[:1], State(part="answer"))
    return State(part="answer", first=first)
