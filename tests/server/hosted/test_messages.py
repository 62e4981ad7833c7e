"""Anthropic's own client, through the proxy to a strict fake of Anthropic's own route."""

import json
from contextlib import contextmanager

import anthropic
import pytest

from logitsmith import Rules
from logitsmith.rules.rules import rules_of
from logitsmith.server.audit.log_file import AuditLog
from logitsmith.server.audit.recorder import Recorder

from support import user
from support.hosted import KEY, MODEL, AnthropicMessages, RefusedError, Turn, proxied
from support.hosted.anthropic import CACHED_TOKENS
from support.hosted.service import PROMPT_TOKENS
from support.servers import until

NO_PARIS = Rules().ban(words=["Paris"])
TIDE = [{"name": "tide", "input_schema": {"type": "object"}}]
THINKING = {"thinking": {"type": "adaptive"}}


@pytest.fixture(params=["whole", "streamed"])
def asking(request):
    """Gives a function that asks for a message, in front of a service under some rules."""

    @contextmanager
    def in_front_of(service, rules=NO_PARIS, **config):
        with (
            proxied(service, rules, **config) as server,
            anthropic.Anthropic(base_url=server.url, api_key="own", max_retries=0) as client,
        ):

            def ask(messages=None, **fields):
                fields |= {"model": MODEL, "max_tokens": 99, "messages": messages or user("Hi")}
                if request.param == "whole":
                    return client.messages.create(**fields)
                with client.messages.stream(**fields) as stream:
                    return stream.get_final_message()

            ask.client = client
            yield ask

    return in_front_of


def text_of(message):
    return "".join(block.text for block in message.content if block.type == "text")


def with_result(first):
    (call,) = (block for block in first.content if block.type == "tool_use")
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "High."}
    return [*user("Hi"), {"role": "assistant", "content": first.content}, *user([result])]


def test_the_upstream_gets_the_clients_own_body_and_betas_but_not_its_key(asking):
    service = AnthropicMessages("It is Lyon.")
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    with asking(service) as ask:
        message = ask(
            system=system, extra_body={"bad_words": ["x"]}, extra_headers={"anthropic-beta": "b"}
        )
    sent = {"model": MODEL, "max_tokens": 99, "messages": user("Hi"), "system": system}
    assert service.bodies == [sent | {"stream": True}]
    assert service.headers["anthropic-beta"] == "b"
    assert service.headers.getall("x-api-key") == [KEY]
    assert (message.id, text_of(message), message.stop_reason) == (
        "msg_1",
        "It is Lyon.",
        "end_turn",
    )
    usage = message.usage
    counts = (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens)
    assert counts == (PROMPT_TOKENS, CACHED_TOKENS, 4)


def test_a_ban_has_the_model_go_on_from_the_last_sentence(asking):
    service = AnthropicMessages("I know. It is Paris.", "I know. It is Lyon.")
    with asking(service) as ask:
        message = ask()
    assert [block.text for block in message.content] == ["I know. It is Lyon."]
    assert message.usage.input_tokens == 2 * PROMPT_TOKENS
    assert not service.refusals


def test_a_signed_thought_comes_back_unchanged(asking):
    service = AnthropicMessages(
        Turn(thought="I look.", calls=[("tide", '{"port": "Cork"}')]), "So."
    )
    with asking(service) as ask:
        first = ask(tools=TIDE, **THINKING)
        assert text_of(ask(with_result(first), tools=TIDE, **THINKING)) == "So."
    thought, call = first.content
    assert (thought.thinking, call.input, first.stop_reason) == (
        "I look.",
        {"port": "Cork"},
        "tool_use",
    )
    assert not service.refusals


@pytest.mark.parametrize("rules", [NO_PARIS, Rules().replace("Lyon", words=["Paris"])])
def test_a_match_in_a_signed_thought_costs_a_try_and_the_loop_goes_on(asking, rules):
    tempted = Turn(thought="Not Paris.", calls=[("tide", "{}")])
    service = AnthropicMessages(tempted, tempted, "So.")
    with asking(service, rules) as ask:
        first = ask(tools=TIDE, **THINKING)
        assert "Paris" not in first.model_dump_json()
        assert text_of(ask(with_result(first), tools=TIDE, **THINKING)) == "So."
    assert [block.type for block in first.content] == ["thinking", "tool_use"]


def test_a_banned_argument_is_asked_for_again(asking):
    turns = [Turn(calls=[("tide", json.dumps({"port": port}))]) for port in ("Paris", "Cork")]
    with asking(AnthropicMessages(*turns)) as ask:
        assert [block.input for block in ask(tools=TIDE).content] == [{"port": "Cork"}]


def test_a_hosted_tools_blocks_and_citations_are_kept(asking):
    service = AnthropicMessages(Turn("It is Lyon.", search="capital", source="Atlas"))
    with asking(service) as ask:
        use, result, text = ask().content
    assert (use.input, result.content[0].title) == ({"query": "capital"}, "Atlas")
    assert (text.text, text.citations[0].encrypted_index) == ("It is Lyon.", "aW5kZXg=")


def test_a_match_that_a_citation_cuts_in_two_is_found(asking):
    service = AnthropicMessages(Turn("It is Paris.", search="Paris", source="Paris today"))
    with asking(service, Rules().replace("[city]", words=["Paris"])) as ask:
        message = ask()
    assert text_of(message) == "It is [city]."
    assert "Paris" not in message.model_dump_json()


class WithBlocks(AnthropicMessages):
    """Its first reply has these blocks. A text among them is a text block."""

    def __init__(self, *blocks):
        super().__init__("Fine.")
        self.blocks = blocks

    def _blocks(self, body, turn):
        if len(self.bodies) != 1:
            yield from super()._blocks(body, turn)
            return
        for block in self.blocks:
            yield ({"type": "text", "text": block} if isinstance(block, str) else block), []


@pytest.mark.parametrize("given", [{"tax_id": "1234"}, {"n": 1234}, {"a1234": True}])
def test_all_of_a_hosted_tools_input_is_judged_and_its_block_stays_valid(asking, given):
    use = {"type": "mcp_tool_use", "id": "mcptoolu_1", "name": "f", "input": given}
    with asking(WithBlocks(use, "Done."), Rules().ban(regex=[r"\d{4}"])) as ask:
        assert ask().content[0].input == {}


def test_a_phrase_is_found_across_a_block_that_is_no_text(asking):
    thought = {"type": "redacted_thinking", "data": "c2VhbGVk"}
    service = WithBlocks("It is New ", thought, "York.")
    with asking(service, Rules().ban(words=["New York"])) as ask:
        assert "York" not in text_of(ask())


def test_a_compaction_is_no_tool_so_the_model_is_asked_again(asking):
    with asking(WithBlocks({"type": "compaction", "content": "So far."}, "Paris.")) as ask:
        assert text_of(ask()) == "Fine."


def test_a_remark_before_a_json_answer_is_kept(asking):
    use = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    shape = {"type": "json_schema", "schema": {"type": "object"}}
    with asking(WithBlocks("I look.", use, "{}")) as ask:
        remark, _, answer = ask(output_config={"format": shape}).content
    assert (remark.text, answer.text) == ("I look.", "{}")


def test_json_is_judged_whole(asking):
    service = AnthropicMessages(
        Turn('{"city": "\\u0050aris"}', "Hm."), Turn('{"city": "Lyon"}', "Hm.")
    )
    shape = {"type": "json_schema", "schema": {"type": "object"}}
    with asking(service) as ask:
        message = ask(output_config={"format": shape})
    assert [block.type for block in message.content] == ["thinking", "text"]
    assert (message.content[0].thinking, text_of(message)) == ("Hm.", '{"city": "Lyon"}')


def test_the_proxy_applies_stop_sequences(asking):
    with asking(AnthropicMessages("One. Two. Three.")) as ask:
        message = ask(stop_sequences=[" Two"])
    assert (text_of(message), message.stop_reason, message.stop_sequence) == (
        "One.",
        "stop_sequence",
        " Two",
    )


@pytest.mark.parametrize("reason", ["pause_turn", "max_tokens", "refusal"])
def test_the_upstreams_own_ending_is_kept(asking, reason):
    with asking(AnthropicMessages(Turn("So far.", ending=reason))) as ask:
        assert ask().stop_reason == reason


def test_a_rule_reads_the_system_prompt(asking):
    secret = "The code word is always blue heron."
    with asking(AnthropicMessages(secret), Rules().halt("[no]", copies_of=["system"])) as ask:
        message = ask(system=[{"type": "text", "text": secret}])
    assert (text_of(message), message.stop_reason) == ("[no]", "end_turn")


def test_an_error_keeps_its_kind_and_its_wait(asking):
    service = AnthropicMessages("Fine.")
    with asking(service) as ask:
        ask()
        service.troubles = [RefusedError("Busy.", 529, headers={"retry-after": "7"})]
        with pytest.raises(anthropic.APIStatusError, match="Busy") as raised:
            ask()
    assert raised.value.body["error"]["type"] == "overloaded_error"
    assert (raised.value.status_code, raised.value.response.headers["retry-after"]) == (529, "7")


def test_tokens_are_counted_by_the_upstream(asking):
    with asking(AnthropicMessages("Fine.")) as ask:
        counted = ask.client.messages.count_tokens(
            model=MODEL, messages=user("Hi"), extra_body={"bad_words": ["x"]}
        )
    assert counted.model_dump() == {"input_tokens": PROMPT_TOKENS}


def test_under_shadow_rules_alone_a_reply_passes_and_is_recorded(asking, tmp_path):
    path = tmp_path / "audit.jsonl"
    recorder = Recorder(AuditLog(path))
    service = AnthropicMessages("It is Paris.")
    with asking(service, None, shadow=rules_of(NO_PARIS), recorder=recorder) as ask:
        message = ask()
        line = json.loads(until(path.read_text))
    recorder.close()
    assert (text_of(message), message.model_extra) == ("It is Paris.", {})
    assert (line["id"], line["finish_reason"]) == ("msg_1", "stop")
    assert [match["shadow"] for match in line["matches"]] == [True]
