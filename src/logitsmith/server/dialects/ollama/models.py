"""What Ollama's clients ask about models. In front of Ollama, the answers are its own."""

import hashlib
import time

from logitsmith.rules.masking import masked
from logitsmith.rules.rule_set import RuleSet
from logitsmith.server.dialects.documents import as_text, objects_in
from logitsmith.server.dialects.ollama.lines import timestamp
from logitsmith.server.reader import Json, Reader

_VERSION = "0.24.0"  # of the Ollama whose API this follows. Clients choose features by it
_FAMILY = "unknown"  # clients look for the context's size under this name
_DETAILS = {
    "parent_model": "",
    "format": "",
    "family": _FAMILY,
    "families": [_FAMILY],
    "parameter_size": "",
    "quantization_level": "",
}
# Clients go by the values of these, and no model's author words them.
_TECHNICAL = (
    "capabilities",
    "families",
    "family",
    "format",
    "general.architecture",
    "modified_at",
    "tensors",
)
_YEAR = 365 * 86400  # in seconds


def is_ollama(reader: Reader) -> bool:
    """Whether the server stands in front of Ollama. It may block."""
    return reader.proxy is not None and reader.proxy.is_ollama(reader.rules)


def version(reader: Reader) -> Json:
    if reader.proxy and is_ollama(reader):
        return reader.proxy.fetch("/api/version", None, reader.rules)
    return {"version": _VERSION}


def available(reader: Reader, started_at: int) -> Json:
    """Returns the response of `/api/tags`."""
    names = [reader.backend.name]
    proxy = reader.proxy
    if proxy and proxy.is_open_to_any_model:
        if is_ollama(reader):
            return proxy.fetch("/api/tags", None, reader.rules)
        listed = objects_in(proxy.fetch("/v1/models", None, reader.rules).get("data"))
        names = [name for model in listed if (name := as_text(model.get("id")))]
    return {"models": [_entry(name) | {"modified_at": timestamp(started_at)} for name in names]}


def loaded(reader: Reader) -> Json:
    """Returns the response of `/api/ps`. What another upstream has loaded is unknown."""
    proxy = reader.proxy
    if proxy and proxy.is_open_to_any_model:
        return proxy.fetch("/api/ps", None, reader.rules) if is_ollama(reader) else {"models": []}
    backend = reader.backend
    about = {"size_vram": 0, "context_length": backend.context}
    return {
        "models": [_entry(backend.name) | about | {"expires_at": timestamp(time.time() + _YEAR)}]
    }


def described(reader: Reader, body: Json) -> Json:
    """Returns the response of `/api/show`. A model's own system prompt is judged by the rules."""
    if reader.proxy and is_ollama(reader):
        named = {"model": body.get("model") or body.get("name")}
        shown = reader.proxy.fetch("/api/show", named, reader.rules)
        return _masked_fields(shown, reader.rules)
    description = reader.backend.describe(reader.rules)
    return {
        "template": description.chat_template,
        "details": _DETAILS,
        "model_info": {
            "general.architecture": _FAMILY,
            f"{_FAMILY}.context_length": reader.backend.context,
        },
        "capabilities": ["completion", "tools", *(["thinking"] if description.thinks else [])],
    }


def _entry(name: str) -> Json:
    digest = hashlib.sha256(name.encode()).hexdigest()
    return {"name": name, "model": name, "size": 0, "digest": digest, "details": _DETAILS}


def _masked_fields(fields: Json, rules: RuleSet) -> Json:
    return {
        name: value if name in _TECHNICAL else _masked(value, rules)
        for name, value in fields.items()
    }


def _masked(value: object, rules: RuleSet) -> object:
    if isinstance(value, dict):
        return _masked_fields(value, rules)
    if isinstance(value, list):
        return [_masked(inner, rules) for inner in value]
    return masked(value, rules) if isinstance(value, str) else value
