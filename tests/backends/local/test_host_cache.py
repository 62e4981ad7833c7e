"""The host cache by itself, full of tiny states."""

from types import SimpleNamespace

import numpy as np

from logitsmith.backends.local.host_cache import HostCache
from logitsmith.backends.local.prefixes import Slot
from logitsmith.engines.engine import SavedCache


def test_a_full_cache_seldom_weighs_all_its_states_and_keeps_the_latest(monkeypatch):
    engine = SimpleNamespace(
        needs_checkpoints=False,
        state_bytes=lambda *_, partial: 10,
        save=lambda *_, partial: SavedCache(128, partial, 10, None),
    )
    slot = Slot(buffer=np.zeros(128, np.intp), length=128)
    cache = HostCache(engine, [slot], 1 << 20)
    weighings = []
    weigh = cache._worths
    monkeypatch.setattr(cache, "_worths", lambda: weighings.append(1) or weigh())
    for request in range(1000):
        cache.clock = slot.last_used = request
        cache.swap_out(slot)
        assert len(cache.swapped) <= 512
        assert cache.nbytes == 10 * len(cache.swapped)
    assert 0 < len(weighings) < 10
    kept = sorted(prefix.last_used for prefix in cache.swapped)
    assert kept[-400:] == list(range(600, 1000))
