"""What it costs to tell prose from code, and to reword a finished text."""

from functools import partial
from pathlib import Path

from benchmarks.peers import Setup
from benchmarks.rounds import alone, compared, in_turns, seconds
from logitsmith import Rules
from logitsmith.checking.checker import Checker
from logitsmith.checking.matcher import Matcher
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.rules import rules_of

from support import SMOL
from support.sources import real_vocabulary

MANUAL = Path(__file__).parent.parent / "docs"


def kinds_of_text(setup: Setup) -> None:
    """The text is the manual, which is dense with code, links and tables."""
    vocabulary = real_vocabulary(SMOL)
    manual = "\n".join(page.read_text() for page in sorted(MANUAL.glob("*/*.md")))
    # A match at the very end makes the view read all that is before it.
    text = manual[:16_000].rpartition("\n\n")[0] + "\n\nA zebra ran off."
    pieces = [vocabulary.pieces[token] for token in vocabulary.encode(text)]

    def matcher_for(word: str, scope: str) -> Matcher:
        rules = Rules().ban(words=[word], scope=[scope])
        return Constraints(rules_of(rules), vocabulary).matcher

    def checking(matcher: Matcher) -> float:
        checker = Checker({"answer": matcher}, is_masked=True)
        return 1e6 * seconds(lambda: [checker.consume(piece) for piece in pieces]) / len(pieces)

    for work, word in (("that matches", "zebra"), ("that never matches", "quagga")):
        rivals = (partial(checking, matcher_for(word, scope)) for scope in ("prose", "answer"))
        results = in_turns(setup.rounds, *rivals)
        compared(
            f"A token under a rule for prose {work}, against one for the answer",
            "µs",
            *results,
            time=True,
        )

    style = Rules().replace("regulation", words=["rule"]).replace("", words=["also"])
    for length in (20_000, 200_000):
        rewording = partial(seconds, partial(style.apply, (manual * 2)[:length]))
        alone(f"`Rules.apply` on {length:,} characters", "s", *in_turns(setup.rounds, rewording))
