"""Front ends show no warnings, so the log does."""

import pytest

from logitsmith.errors import Notice
from logitsmith.server import warning_log

from support.servers import COMPLETE, serving_model, until


@pytest.fixture
def logged(scripted, caplog):
    """Sends requests to a new server, and returns the warnings in its log."""

    def send(*requests):
        with serving_model(scripted) as server:
            for path, body in requests:
                assert server.post(path, json={"prompt": ">", **body}).is_success
        return [r.getMessage() for r in caplog.records if r.name == "logitsmith.warnings"]

    return send


def test_each_kind_is_logged_once_from_any_route(logged):
    penalty = {"repeat_penalty": 1.1, "repeat_last_n": 0}
    first, second, third = logged(
        (COMPLETE, penalty),
        ("/completion", penalty | {"stream": True}),
        ("/completion", {"dry_multiplier": 1, "dry_penalty_last_n": 0, "stream": True}),
        ("/v1/choose", {"options": ["a cat."], "colour": 1}),
    )
    assert first.startswith("sampler_unused: repeat_last_n is 0")
    assert second.startswith("sampler_unused: dry_penalty_last_n is 0")
    assert third.startswith("unknown_fields: ")


def test_no_text_of_a_user_is_logged(logged):
    lines = logged(
        (COMPLETE, {"logit_bias": [["secret", -5]], "secret_field": 1}),
        (COMPLETE, {"logit_bias": [["another secret", -5]], "secret": 1}),
        (COMPLETE, {"rules": [{"action": "ban", "words": ["secret*"]}]}),
    )
    kinds = ["unknown_fields", "split_into_pieces (logit_bias)", "read_literally (rules)"]
    assert [line.partition(":")[0] for line in lines] == kinds
    assert "secret" not in "".join(lines)


def test_a_front_ends_control_that_we_lack_is_named_once_it_is_turned_on(logged):
    (line,) = logged(("/completion", {"skew": 0}), ("/completion", {"skew": 2, "secret": 1}))
    assert line.startswith("unknown_fields (skew): ")


def test_a_kind_without_a_summary_gives_nothing_away():
    line = warning_log._line(Notice("new_kind", "secret", "It says 'secret'."))
    assert line.startswith("new_kind: ")
    assert "secret" not in line


def test_the_log_is_bounded(logged, monkeypatch):
    monkeypatch.setattr(warning_log, "_MOST_LINES", 1)
    assert len(logged(("/completion", {"skew": 1}), ("/completion", {"n_keep": 1}))) == 1


def test_the_real_command_prints_them(server):
    server.ok("/completion", prompt="Hi", n_predict=1, rep_pen_slope=0.5)
    until(lambda: "unknown_fields (rep_pen_slope)" in server.log(), 10)
