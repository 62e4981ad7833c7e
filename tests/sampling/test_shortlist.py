"""The likeliest tokens of a row, against a full sort."""

import numpy as np
import pytest

from logitsmith.sampling.shortlist import likeliest
from logitsmith.sampling.together.shortlists import shortlists


def one_by_one(rows, size):
    return [likeliest(row, size) for row in rows]


pytestmark = pytest.mark.parametrize("find", [one_by_one, shortlists])


def rows(length):
    random = np.random.default_rng(length)
    noise = random.normal(size=length).astype(np.float32)
    at_the_end = noise.copy()
    at_the_end[-70:] += 9
    in_one_column = noise.copy()
    in_one_column[:: max(length // 128 * 8, 1)] += 9
    masked = np.where(random.random(length) < 0.999, -np.inf, noise).astype(np.float32)
    return [noise, np.sort(noise), noise.round(), at_the_end, in_one_column, masked]


@pytest.mark.parametrize("length", [3, 300, 49152, 128256, 151669])
@pytest.mark.parametrize("size", [1, 64])
def test_it_is_every_token_above_its_floor_in_order(find, length, size):
    given = rows(length)
    for row, before, listed in zip(given, rows(length), find(given, size), strict=True):
        above = [token for token in np.argsort(-row, kind="stable") if row[token] > listed.floor]
        assert listed.ids.tolist() == above
        assert listed.logits.tolist() == row[above].tolist()
        assert (row == before).all()


@pytest.mark.parametrize("length", [300, 128256])
def test_it_is_about_as_long_as_was_asked(find, length):
    assert 64 <= len(find(rows(length), 64)[0].ids) < 128


@pytest.mark.parametrize("length", [300, 151669])
@pytest.mark.parametrize("damage", [np.nan, np.inf])
@pytest.mark.parametrize("token", [0, 200, -1])
def test_a_damaged_row_has_none(find, length, damage, token):
    given = rows(length)
    given[1][token] = damage
    assert [listed is None for listed in find(given, 8)] == [False, True, *[False] * 4]


@pytest.mark.parametrize("length", [16383, 31334, 151669])
def test_a_row_gets_the_same_list_alone_as_among_others(find, length):
    """What a rewind does depends on the list, and a seed's reply must not depend on the load."""
    given = rows(length)
    for row, listed in zip(given, find(given, 32), strict=True):
        assert listed.floor == find([row], 32)[0].floor
