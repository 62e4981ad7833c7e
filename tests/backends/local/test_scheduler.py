import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from logitsmith import GenerationError

from support.scripted import Gated, checksum, checksum_reply, scripted_model, toy_vocabulary
from support.servers import until

VOCABULARY = toy_vocabulary()


@pytest.mark.parametrize("can_crop", [True, False])
def test_requests_that_share_slots_and_prefixes_get_their_own_replies(can_crop):
    prompts = [f"{'shared ' * (n % 7 * 15)}{n % 11}" for n in range(60)]
    with scripted_model(VOCABULARY, checksum, slots=3, can_crop=can_crop) as model:
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda prompt: model.complete(prompt, n=2), prompts))
        assert [[r.text for r in pair] for pair in replies] == [
            [checksum_reply(p)] * 2 for p in prompts
        ]
        assert max(map(len, model.engine.batches)) == 3


def test_a_prompt_is_read_once_for_all_choices_and_for_later_requests():
    with scripted_model(VOCABULARY, checksum) as model:
        model.complete("x" * 300, n=9, max_tokens=3)
        assert model.engine.tokens_read == 300 + 9 * 2
        model.engine.batches.clear()
        model.complete("x" * 290 + "y" * 5, max_tokens=1)
        assert model.engine.tokens_read == 5


def test_a_long_prompt_is_read_in_chunks_beside_a_running_reply():
    gate = Gated(checksum)
    with scripted_model(VOCABULARY, gate) as model, ThreadPoolExecutor() as pool:
        short = pool.submit(model.complete, "a", max_tokens=40)
        until(gate.is_waiting)
        long = pool.submit(model.complete, "b" * 1000, max_tokens=1)
        until(lambda: model._backend.stats()[:2] == (1, 1))
        gate.open()
        assert (short.result().text, long.result().text) == (
            checksum_reply("a", 40),
            checksum_reply("b" * 1000, 1),
        )
    shared = [batch for batch in model.engine.batches if len(batch) == 2]
    assert len(shared) >= 7
    assert all(batch[0][1] == 1 and batch[1][1] <= 130 for batch in shared)


def test_concurrent_requests_read_their_common_prefix_once():
    gate = Gated(checksum)
    with scripted_model(VOCABULARY, gate) as model, ThreadPoolExecutor(5) as pool:
        replies = [pool.submit(model.complete, "a", max_tokens=1)]
        until(gate.is_waiting)
        replies += [pool.submit(model.complete, "p" * 500 + c, max_tokens=1) for c in "wxyz"]
        until(lambda: model._backend.stats()[:2] == (1, 4))
        gate.open()
        assert all(reply.result().text for reply in replies)
        assert model.engine.tokens_read == 1 + 500 + 4


@pytest.mark.parametrize(("slots", "choices_before"), [(2, 2), (1, 8)])
def test_a_request_with_many_choices_lets_another_in(slots, choices_before):
    gate, seen = Gated(checksum, after=2), []
    with (
        scripted_model(VOCABULARY, lambda t: seen.append(t[0]) or gate(t), slots=slots) as model,
        ThreadPoolExecutor() as pool,
    ):
        many = pool.submit(model.complete, "m", n=40, max_tokens=5)
        until(gate.is_waiting)
        one = pool.submit(model.complete, "o", max_tokens=1)
        until(lambda: model._backend.stats()[:2] == (1, 1))
        gate.open()
        assert [r.text for r in many.result()] == [checksum_reply("m", 5)] * 40
        assert one.result().text == checksum_reply("o", 1)
    assert seen.index(ord("o")) <= 1 + choices_before * 4 + 1


def test_one_step_begins_only_some_of_many_choices():
    steps = []
    with scripted_model(VOCABULARY, checksum) as model:
        note = [lambda *_: steps.append(len(model.engine.batches))]
        assert len(model.complete("ab", n=40, max_tokens=1, processors=note)) == 40
    assert [steps.count(step) for step in (1, 2, 3)] == [16, 16, 8]


def test_a_failing_decode_fails_only_the_request_at_fault():
    def script(tokens):
        if tokens[0] == ord("!") and len(tokens) > 3:
            raise RuntimeError("/secret/path")
        return checksum(tokens)

    gate = Gated(script)
    with scripted_model(VOCABULARY, gate, slots=2) as model, ThreadPoolExecutor() as pool:
        good = pool.submit(model.complete, "a")
        until(gate.is_waiting)
        bad = pool.submit(model.complete, "!")
        until(lambda: model._backend.stats()[:2] == (1, 1))
        gate.open()
        assert good.result().text == checksum_reply("a")
        with pytest.raises(GenerationError, match=r"^The reply failed; the log has the cause\.$"):
            bad.result()
        assert [reply.text for reply in model.complete("b", n=2)] == [checksum_reply("b")] * 2


@pytest.mark.parametrize("method", ["copy", "save", "restore"])
def test_a_failing_copy_fails_only_its_request(method):
    def fail(*_, **__):
        raise MemoryError

    with scripted_model(VOCABULARY, checksum, slots=2, can_crop=False) as model:
        setattr(model.engine, method, fail)
        with pytest.raises(GenerationError, match="The reply failed"):
            model.complete("a" * 99, n=3)
        delattr(model.engine, method)
        assert {r.text for r in model.complete("a" * 99, n=3)} == {checksum_reply("a" * 99)}


def test_a_repeatable_request_shares_no_batch_and_no_cache():
    gate = Gated(checksum)
    with scripted_model(VOCABULARY, gate) as model, ThreadPoolExecutor(3) as pool:
        before = pool.submit(model.complete, "p" * 50, max_tokens=3)
        until(gate.is_waiting)
        alone = pool.submit(model.complete, "p" * 50, max_tokens=3, n=2, repeatable=True)
        until(lambda: model._backend.stats()[:2] == (1, 1))
        after = pool.submit(model.complete, "q", max_tokens=3)
        until(lambda: model._backend.stats()[:2] == (1, 2))
        gate.open()
        assert before.result().text == alone.result()[1].text == checksum_reply("p" * 50, 3)
        assert after.result().text == checksum_reply("q", 3)
    sizes = [[size for _, size in batch] for batch in model.engine.batches]
    assert sizes == [[50], [1], [1], [50], [1], [1], [1], [1], [1], [1], [1]]


def test_closing_a_stream_stops_its_work_within_a_step():
    gate = Gated(checksum, after=3)
    with scripted_model(VOCABULARY, gate) as model:
        stream = model.stream_complete("a", max_tokens=1000)
        next(stream)
        until(gate.is_waiting)
        stream.close()
        gate.open()
        until(lambda: model._backend.stats()[:2] == (0, 0))
        assert model.engine.tokens_read == 4


def test_closing_a_stream_wakes_its_reader():
    gate = Gated(checksum)
    with scripted_model(VOCABULARY, gate) as model, ThreadPoolExecutor() as pool:
        with model.stream_complete("a") as stream:
            pieces = pool.submit(list, stream)
            until(gate.is_waiting)
        assert pieces.result(60) == []
        gate.open()


def test_a_model_says_that_it_was_forked(monkeypatch):
    with scripted_model(VOCABULARY, checksum) as model:
        monkeypatch.setattr("os.getpid", lambda: -1)
        with pytest.raises(GenerationError, match="fork"):
            model.complete("a")


def test_when_the_engines_thread_dies_nobody_hangs():
    with scripted_model(VOCABULARY, checksum) as model:
        model.engine.decode = lambda feeds: sys.exit()
        for _ in range(2):
            with pytest.raises(GenerationError, match="engine has stopped"):
                model.complete("abc", n=3)


def test_a_closed_model_says_so_and_leaves_no_thread():
    before = threading.active_count()
    with scripted_model(VOCABULARY, checksum) as model:
        assert threading.active_count() == before + 1
    assert threading.active_count() == before
    with pytest.raises(GenerationError, match="closed"):
        model.complete("a")
