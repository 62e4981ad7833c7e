"""The checker by itself: bytes in, with no model and no vocabulary."""

import random
from itertools import chain, repeat

from logitsmith import Rules
from logitsmith.checking.checker import Checker
from logitsmith.checking.stops import Stops
from logitsmith.rules.compiled.text_rules import matcher_for

from support.adversary import random_case
from support.oracle import breaks


def test_however_a_text_is_cut_into_pieces_it_gets_the_oracles_verdict():
    found = 0
    for seed in range(400):
        case, rng = random_case(seed), random.Random(seed)
        rule, data = case.rule | {"chars": ""}, case.target.encode()
        cuts = sorted(rng.choices(range(len(data) + 1), k=rng.randrange(12)))
        checker, matches = Checker({"answer": matcher_for(Rules([rule])._rules)}), []
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            checker.consume(b"cat" if not checker.last.pending else b"")  # and taken back
            checker.rollback(checker.count - 1)
            matches += checker.consume(data[start:end], is_last=end is None).matches
        assert checker.text == case.target
        assert bool(matches) == breaks(case.target, rule), case
        found += bool(matches)
    assert 100 < found < 390


def test_a_piece_that_a_stop_string_may_cut_is_not_safe_to_send():
    checker = Checker({}, Stops(["END"]))
    assert [checker.consume(piece).end for piece in (b"a", b"bE", b"N")] == [None] * 3
    assert checker.safe_to_send(3) == 1
    assert checker.consume(b"D!").end == 2


def test_a_pause_in_the_middle_of_one_scan_is_not_blamed_on_its_pattern(monkeypatch):
    checker = Checker({"answer": matcher_for(Rules().ban(regex=[r"a\scat"])._rules)})
    readings = chain([0], repeat(5))  # as if the garbage collector had taken five seconds
    monkeypatch.setattr("time.thread_time", readings.__next__)
    assert checker.consume(b"a cat.").matches
