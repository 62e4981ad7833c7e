"""Rows that are drawn together get the tokens that their own chains draw from whole rows."""

import numpy as np
import pytest

from logitsmith.sampling.candidates import Candidates
from logitsmith.sampling.chain import Chain
from logitsmith.sampling.history import History
from logitsmith.sampling.samplers import Settings
from logitsmith.sampling.shortlist import likeliest
from logitsmith.sampling.together.draws import Entrant, draws

SIZE = 3000
USUAL = [
    {"temperature": 0},
    {"temperature": 0, "top_k": 5, "top_p": 0.5, "min_p": 0.5},
    {"top_k": 1},
    {"top_k": 40},
    {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8},
    {"top_k": 10, "top_p": 0.6, "temperature": 5},
    {"top_k": 10, "top_p": 0},
    {"top_k": 30, "min_p": 0.3, "temperature": 3},
    {"top_k": 30, "min_p": 1},
    {"top_k": 7, "temperature": 0.01},
    {"min_p": 0.2, "temperature": 2},
]


def test_each_gets_its_own_chains_token_and_uses_as_much_of_its_seed():
    chains = [Chain(Settings(**settings)) for settings in USUAL]
    together = [np.random.default_rng(seed) for seed in range(len(chains))]
    alone = [np.random.default_rng(seed) for seed in range(len(chains))]
    noise = np.random.default_rng(0)
    for _ in range(300):
        rows = (3 * noise.normal(size=(len(chains), SIZE))).round(1).astype(np.float32)
        entrants = []
        expected = []
        for chain, row, shared, own in zip(chains, rows, together, alone, strict=True):
            listed = likeliest(row, chain.head + 40)
            candidates = Candidates(listed.logits, listed.ids, True, listed.floor)
            assert chain.can_cut(candidates)
            entrants.append(Entrant(candidates, chain.cuts, shared))
            expected.append(chain.sample(row, History(np.arange(0), 0, None, own, 0)))
        assert draws(entrants, SIZE) == expected


@pytest.mark.parametrize(
    "more",
    [
        {"top_k": 0},
        {"min_keep": 3},
        {"temperature": 0.001},
        {"dynatemp_range": 0.5},
        {"adaptive_target": 0.5},
        {"mirostat": 2},
        {"repeat_penalty": 1.1},
        {"typical_p": 0.5},
    ],
    ids=str,
)
def test_other_samplers_are_left_to_their_chain(more):
    assert Chain(Settings(**{"top_k": 40, **more})).cuts is None


def test_so_is_another_order():
    assert Chain(Settings(top_k=40, top_p=0.5, min_p=0.1), ["top_k", "min_p", "top_p"]).cuts is None


@pytest.mark.parametrize("settings", [{"top_k": 4}, {"min_p": 0.01}], ids=str)
def test_so_is_a_shortlist_that_ends_too_soon(settings):
    few = Candidates(np.array([3, 2, 1], np.float32), np.arange(3), True, floor=0.5)
    assert not Chain(Settings(**settings)).can_cut(few)
