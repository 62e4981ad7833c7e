import argparse
import json
import os
import random
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from itertools import cycle, pairwise
from pathlib import Path

from benchmarks.guards.measures import AFTER, BEFORE, Filter, measured
from benchmarks.rounds import row
from logitsmith import Rules
from logitsmith.checking.checker import Checker
from logitsmith.checking.detectors.table import RECOGNIZERS
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rules import rules_of

from support import SMOL
from support.contract import BACKENDS, Models
from support.keys import noise, private_key
from support.sources import real_vocabulary

PEERS = ("presidio", "litellm", "guardrails")
PROSE_REPLIES = 40
QUIET = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYTHONWARNINGS": "ignore",
}


class Ours(Filter):
    """Its cost is that of all detectors but `quotation`. Secrets take each backend in turn."""

    name = "logitsmith"

    def __init__(self, models: Models) -> None:
        names = ["email", "phone", "card", "iban", "ip", "ssn", "secret"]
        self._rules = Rules().replace("[removed]", detect=names)
        nearly_all = Rules().replace("[removed]", detect=sorted(RECOGNIZERS.keys() - {"quotation"}))
        self._matcher = matcher_for(rules_of(nearly_all))
        self._models = models
        self._backends = cycle(BACKENDS)

    def whole(self, text: str) -> str:
        return self._rules.apply(text)

    def stream(self, pieces: Iterable[str]) -> Iterator[str]:
        checker = Checker({"answer": self._matcher})
        sent = 0
        for piece in pieces:
            checker.consume(piece.encode())
            yield checker.text[sent : checker.last.hold]
            sent = max(sent, checker.last.hold)
        yield checker.text[sent:]

    def secret_stream(self, pieces: list[str]) -> str:
        scripts = ["|".join(pieces), f"{BEFORE}|[removed]|{AFTER}"]
        with self._models.wanting(scripts, next(self._backends)) as model:
            return "".join(model.stream_chat("?", rules=self._rules, temperature=0))


def secret_streams(count: int) -> list[list[str]]:
    """Each has one made-up secret of up to 4 kB, and is cut into pieces of random lengths."""
    streams = []
    for seed in range(count):
        chance = random.Random(seed)
        length = chance.randrange(40, 3900)
        secret = chance.choice(
            [
                private_key(length, seed),
                f"eyJhbGciOiJIUzI1NiJ9.eyJ{noise(length, seed)}.{noise(43, seed)}",
                f"sk-proj-{noise(min(length, 156), seed)}",
                f"ghp_{noise(36, seed)}",
            ]
        )
        text = BEFORE + secret + AFTER
        cuts = sorted({0, len(text), *chance.sample(range(len(text)), len(text) // 6)})
        streams.append([text[start:end] for start, end in pairwise(cuts)])
    return streams


def records(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def in_tokens(text: str) -> list[str]:
    vocabulary = real_vocabulary(SMOL)
    return [vocabulary.pieces[token].decode(errors="replace") for token in vocabulary.encode(text)]


def run_peer(python: str, name: str, work: dict) -> None:
    with tempfile.TemporaryDirectory() as home:
        Path(home, ".guardrailsrc").write_text(
            "enable_metrics=false\nuse_remote_inferencing=false\n"
        )
        nltk_data = os.environ.get("NLTK_DATA", str(Path.home() / "nltk_data"))
        environment = {**os.environ, **QUIET, "HOME": home, "NLTK_DATA": nltk_data}
        command = [python, "-m", "benchmarks.guards.peers", name]
        subprocess.run(command, input=json.dumps(work), text=True, env=environment, check=True)


def main() -> None:
    parser = argparse.ArgumentParser("make bench-guards ARGS=...")
    parser.add_argument(
        "labelled", type=Path, help="JSON Lines: text, and spans [start, end, kind]"
    )
    parser.add_argument("ordinary", type=Path, help="JSON Lines: text, with no personal data")
    parser.add_argument("--peers", metavar="PYTHON", help="one that has the other libraries")
    parser.add_argument("--only", choices=["logitsmith", *PEERS])
    parser.add_argument("--streams", type=int, default=1000)
    given = parser.parse_args()
    ordinary = [record["text"] for record in records(given.ordinary)]
    work = {
        "labelled": records(given.labelled),
        "ordinary": ordinary,
        "secrets": secret_streams(given.streams),
        "prose": [in_tokens(text) for text in ordinary[:PROSE_REPLIES]],
    }
    row("", "Recall", "Strays", "Touched", "Streams that leak", "Finish", "A token", "Held")
    if given.only in (None, "logitsmith"):
        with Models() as models:
            row(*measured(Ours(models), work))
    for name in PEERS if given.peers else ():
        if given.only in (None, name):
            run_peer(given.peers, name, work)


main()
