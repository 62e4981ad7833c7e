"""Other people's clients, unmodified."""

import json

import numpy as np
import pytest

from support import FRANCE, GPT2
from support.models import reference_logprobs
from support.servers import CHAT, COMPLETE, serving_model
from support.sources import real_vocabulary

# Their own deprecations and unclosed connections are not ours to fix.
pytestmark = pytest.mark.filterwarnings("ignore")

UNKNOWN_FIELDS = """epsilon_cutoff eta_cutoff penalty_alpha
    num_beams length_penalty early_stopping add_bos_token skip_special_tokens truncation_length
    encoder_repetition_penalty no_repeat_ngram_size min_length do_sample guidance_scale
    temperature_last dynamic_temperature dynatemp_low dynatemp_high rep_pen_slope rep_pen_decay
    cache_prompt num_predict num_ctx skew max_tokens_second min_temp max_temp
    spaces_between_special_tokens include_stop_str_in_output speculative_ngram api_type"""


def test_simpleaichat_picks_a_tool_with_openais_digit_ids(model):
    from simpleaichat import AIChat

    def search(query):
        """Search the internet."""
        return "Paris"

    def calculate(query):
        """Do arithmetic."""
        return "4"

    def ask(server):
        chat = AIChat(
            console=False, api_key="none", api_url=server.url + CHAT, params={"max_tokens": 4}
        )
        with chat.client:
            return chat(FRANCE, tools=[search, calculate])

    with serving_model(model, client_vocabulary=real_vocabulary(GPT2)) as server:
        assert ask(server)["tool"] in (None, "search", "calculate")
    with serving_model(model) as server, pytest.raises((ValueError, KeyError)):
        ask(server)  # there, ids 15 to 17 are not digits


def test_langchain(server):
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(
        base_url=f"{server.url}/v1",
        api_key="none",
        temperature=0,
        max_tokens=12,
        logit_bias={3575: -100},  # " capital"
        extra_body={"rules": [{"action": "ban", "words": ["Paris"]}]},
    )
    text = chat.invoke(FRANCE).content
    assert "France" in text
    assert "Paris" not in text
    assert " capital" not in text
    assert "".join(chunk.content for chunk in chat.stream(FRANCE)) == text


def test_a_request_shaped_like_sillytaverns(server):
    synonyms = {
        ("max_new_tokens", "max_tokens", "n_predict"): 12,
        ("rep_pen", "repeat_penalty", "repetition_penalty"): 1.1,
        ("rep_pen_range", "repetition_penalty_range", "repeat_last_n"): 256,
        ("tfs", "tfs_z", "typical", "typical_p"): 0.99,
        ("mirostat", "mirostat_mode"): 0,
        ("ban_eos_token", "ignore_eos"): False,
        ("stop", "stopping_strings"): ["\nUser:"],
        ("seed", "sampler_seed"): 1,
    }
    unknown = UNKNOWN_FIELDS.split()
    body = {name: value for names, value in synonyms.items() for name in names}
    body |= dict.fromkeys(unknown, 0) | {"negative_prompt": "", "grammar": "", "grammar_string": ""}
    body |= {"temperature": 0.2, "top_k": 40, "top_p": 0.9, "min_p": 0.05, "dynatemp_range": 0}
    body |= {"dry_multiplier": 0.8, "dry_sequence_breakers": json.dumps(["\n", ":"])}
    body |= {"samplers": ["penalties", "dry", "top_k", "tfs_z", "typ_p", "top_p", "min_p", "temp"]}
    body |= {"logit_bias": [[28, False]], "custom_token_bans": "", "banned_strings": ["paris"]}
    events = server.events(COMPLETE, prompt="The capital of France is", **body)
    text = "".join(event["choices"][0]["text"] for event in events)
    assert text
    assert "Paris" not in text
    (warning,) = events[-1]["logitsmith"]["warnings"]
    assert all(name in warning["message"] for name in unknown)


@pytest.mark.torch
def test_scoring_as_lm_evaluation_harness_does(server, reference):
    tokenizer, network = reference
    prompts = [
        tokenizer.encode(f"Question: What melts ice?\nAnswer: {a}")
        for a in ("Heat", "A cold wind " * 40)
    ]
    body = {
        "prompt": prompts,
        "echo": True,
        "logprobs": 1,
        "max_tokens": 1,
        "temperature": 0,
        "seed": 1234,
    }
    for ids, choice in zip(prompts, server.ok(COMPLETE, **body)["choices"], strict=True):
        expected = reference_logprobs(network, ids)[np.arange(len(ids) - 1), ids[1:]]
        assert choice["logprobs"]["token_logprobs"][1:-1] == pytest.approx(expected, abs=0.05)


def test_a_client_that_offers_http_2_as_javas_does(server):
    offer = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAMAAABk",
    }
    response = server.post(COMPLETE, json={"prompt": "Hi", "max_tokens": 1}, headers=offer)
    assert response.status_code == 200
    assert "upgrade" not in server.log()
