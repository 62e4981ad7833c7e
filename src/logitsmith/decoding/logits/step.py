"""Does together what the replies of one step would each do first with their rows of logits."""

from collections import defaultdict

from logitsmith.arrays import Logits
from logitsmith.decoding.logits.scores import Scores
from logitsmith.sampling.together import FEWEST_ROWS
from logitsmith.sampling.together.draws import Entrant, draws
from logitsmith.sampling.together.shortlists import shortlists


class Step:
    """Replies ask for shortlists, which are then found, and next for draws, which are then made."""

    def __init__(self) -> None:
        self._to_list: defaultdict[int, list[tuple[Scores, Logits]]] = defaultdict(list)
        self._to_draw: list[Scores] = []
        self._entrants: list[Entrant] = []
        self._vocabulary_size = 0

    def ask_shortlist(self, scores: Scores, row: Logits, size: int) -> None:
        self._to_list[size].append((scores, row))

    def find_shortlists(self) -> None:
        for size, asked in self._to_list.items():
            found = shortlists([row for _, row in asked], size)
            for (scores, _), shortlist in zip(asked, found, strict=True):
                scores.shortlist = shortlist

    def ask_draw(self, scores: Scores, entrant: Entrant, vocabulary_size: int) -> None:
        self._to_draw.append(scores)
        self._entrants.append(entrant)
        self._vocabulary_size = vocabulary_size

    def draw(self) -> None:
        if len(self._entrants) < FEWEST_ROWS:
            return
        tokens = draws(self._entrants, self._vocabulary_size)
        for scores, token in zip(self._to_draw, tokens, strict=True):
            scores.token = token
