"""Lists of samplers that were written for other servers."""

import pytest

from support.servers import COMPLETE


def read(server, samplers, **fields):
    reply = server.ok("/completion", prompt=">", samplers=samplers, **fields)
    codes = [warning["code"] for warning in reply["logitsmith"]["warnings"]]
    return reply["generation_settings"]["samplers"], codes


@pytest.mark.parametrize(
    ("given", "steps"),
    [
        (["top-k", "Nucleus", "minp", "temp"], ["top_k", "top_p", "min_p", "temperature"]),
        ("dry;top_k, quadratic_sampling", ["dry", "top_k", "smoothing"]),
        ("eyxa", ["penalties", "typ_p", "xtc", "adaptive_p"]),
        ("temp", ["temperature"]),  # though each of its letters is a step too
    ],
)
def test_other_names_for_steps(toy, given, steps):
    assert read(toy, given) == (steps, [])


def test_a_step_under_two_names_runs_at_the_first_with_a_warning(toy):
    assert read(toy, ["typ_p", "top_k", "typical_p"]) == (["typ_p", "top_k"], ["step_skipped"])


def test_a_step_that_we_lack_is_a_warning_while_it_is_off(toy):
    assert read(toy, ["eta_cutoff", "top_k", "mirostat"]) == (["top_k"], ["step_skipped"] * 2)
    assert toy.ok(COMPLETE, prompt=">", samplers=["eta_cutoff", "top_k"], eta_cutoff=0)
    error = toy.refusal(COMPLETE, prompt=">", samplers=["eta_cutoff", "top_k"], eta_cutoff=3)
    assert (error["param"], error["code"]) == ("eta_cutoff", "unsupported")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["typ_p", "typ_p"], "twice"),
        (["top_q"], "no step"),
        ("k" * 65, "no step"),
        ("dry;" * 100, "at most 64"),
        ([7], "should be"),
    ],
)
def test_mistakes_are_refused(toy, given, message):
    error = toy.refusal(COMPLETE, prompt=">", samplers=given)
    assert error["param"] == "samplers"
    assert message in error["message"]
