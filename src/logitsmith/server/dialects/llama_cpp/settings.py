"""llama-server's settings: how a request's are read, and how ours are reported."""

import re
from importlib.metadata import version
from pathlib import PureWindowsPath
from typing import Annotated

from pydantic import BaseModel, Field

from logitsmith.decoding.options import Options, parse_options
from logitsmith.sampling.samplers import STEPS, Settings
from logitsmith.server.fields import unsupported
from logitsmith.server.reader import Json, Reader

_RANDOM_SEED = 2**32 - 1
NO_SLOT = -1
# An upstream may name a model by its path, on any system. A hub's owner/repo:file.gguf is no path.
_PATH = re.compile(r"[/~.]|[A-Za-z]:/|.*\\|[^:]*\.gguf$")
# Controls that we lack, each with the value at which it asks for nothing. SillyTavern sends many
# of them with every request. At any other value, one is an unknown field, and gets that warning.
IDLE_AT = {
    "add_bos_token": True,
    "backend_sampling": False,
    "cache_prompt": True,
    "echo": False,
    "guidance_scale": 1,
    "id_slot": NO_SLOT,
    "include_reasoning": True,
    "max_tokens_second": 0,
    "n_cache_reuse": 0,
    "n_discard": 0,
    "n_keep": 0,
    "negative_prompt": "",
    "rep_pen_slope": 1,
    "return_progress": False,
    "skew": 0,
    "skip_special_tokens": True,
    "verbose": False,
}
# SillyTavern's notes to itself, and its copies of a setting under the names of other servers.
_BOOKKEEPING = ("api_type", "api_server", "num_ctx", "truncation_length")
_COPIES = {
    "num_predict": "n_predict",
    "dynamic_temperature": "dynatemp_range",
    "dynatemp_low": "dynatemp_range",
    "dynatemp_high": "dynatemp_range",
}
# llama-server's controls without which a reply would be wrong, and what to do instead.
_REFUSED = {
    "grammar_lazy": "Use tools, on /v1/chat/completions.",
    "lora": "Merge the adapter into the model.",
    "n_indent": "Use stop.",
    "post_sampling_probs": 'For the odds after the rules, set logprobs_mode to "rules".',
    "t_max_predict_ms": "Use n_predict.",
}
# Its settings for what we lack. A client with typed results expects to find them.
_ALWAYS_SET = {
    "backend_sampling": False,
    "grammar_lazy": False,
    "grammar_triggers": [],
    "lora": [],
    "n_discard": 0,
    "n_keep": 0,
    "post_sampling_probs": False,
    "preserved_tokens": [],
}


class ResultFields(BaseModel):
    """The fields that say how a result is sent, and what it has."""

    stream: bool = False
    return_tokens: bool = False
    timings_per_token: bool = False
    response_fields: list[Annotated[str, Field(max_length=128)]] = Field(default=[], max_length=64)


def understood(body: Json) -> Json:
    """Returns a body without what asks for nothing, and with llama-server's special values read."""
    for name, instead in _REFUSED.items():
        if body.get(name) and body[name] != -1:
            raise unsupported(name, instead)
    idle = {*_REFUSED, *_BOOKKEEPING}
    idle |= {name for name, value in IDLE_AT.items() if body.get(name) == value}
    idle |= {name for name, original in _COPIES.items() if original in body}
    fields = {name: value for name, value in body.items() if name not in idle}
    if fields.get("seed") == _RANDOM_SEED:
        fields["seed"] = -1
    if fields.get("json_schema") == {}:
        fields["json_schema"] = {"type": "object"}
    return fields


def generation_settings(options: Options, result_fields: ResultFields) -> Json:
    """Returns the options under llama-server's names. Rules are left out: some are the server's."""
    most = -1 if options.max_tokens is None else options.max_tokens
    steps = options.samplers or STEPS
    return options.model_dump(include={*Settings.model_fields, "stop", "ignore_eos", "grammar"}) | {
        "seed": _RANDOM_SEED if options.seed in (None, -1) else options.seed,
        "max_tokens": most,
        "n_predict": most,
        "stream": result_fields.stream,
        "timings_per_token": result_fields.timings_per_token,
        "n_probs": options.alternatives or 0,
        "samplers": ["typ_p" if step == "typical_p" else step for step in steps],
        **_ALWAYS_SET,
    }


def properties(reader: Reader) -> Json:
    """Returns the response of `/props`. In place of the model's path it has only its name."""
    backend = reader.backend
    description = backend.describe(reader.rules)
    defaults = generation_settings(parse_options({}), ResultFields())
    name = PureWindowsPath(backend.name).name if _PATH.match(backend.name) else backend.name
    return {
        "default_generation_settings": {"params": defaults, "n_ctx": backend.context},
        "total_slots": backend.parallel,
        "model_alias": name,
        "model_path": name,
        "modalities": {"vision": False, "video": False, "audio": False},
        "endpoint_slots": False,
        "endpoint_props": False,
        "endpoint_metrics": True,
        "chat_template": description.chat_template,
        "bos_token": description.bos_token,
        "eos_token": description.eos_token,
        "build_info": f"logitsmith {version('logitsmith')}",
        "is_sleeping": False,
    }
