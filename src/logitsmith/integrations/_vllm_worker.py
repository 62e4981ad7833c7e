"""The processor that vLLM loads. An exception in its worker would end the engine for everyone."""

import json
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch
from vllm.logger import init_logger
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

from logitsmith.errors import RequestError
from logitsmith.integrations import _frames
from logitsmith.integrations._tokenizers import vocabulary_of
from logitsmith.integrations.masking.maskable import refuse_unmaskable
from logitsmith.integrations.masking.masker import masker_for
from logitsmith.integrations.masking.torch_masker import TorchMasker
from logitsmith.integrations.vllm import VLLM_FIELD
from logitsmith.rules.rule import parse_rules
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.huggingface import as_list
from logitsmith.vocab.table import TokenTable

_LOG = init_logger("vllm.logitsmith")
_FRONT_ENDS: WeakKeyDictionary[Any, TokenTable] = WeakKeyDictionary()


@dataclass(slots=True)
class _Request:
    """The request in one of vLLM's slots."""

    masker: TorchMasker | None  # None once it has failed: then only the end token is left
    output: list[int] = field(default_factory=list)


class RulesProcessor(LogitsProcessor):  # type: ignore[misc]
    """Applies each request's own rules. vLLM makes one in each worker."""

    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        self._vocabulary = _vocabulary_for(vllm_config.model_config)
        self._states = req_states
        self._requests: dict[int, _Request] = {}
        self._maskers: WeakValueDictionary[str, TorchMasker] = WeakValueDictionary()

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        """Runs in the front end, where a `ValueError` is a 400."""
        if (source := _source(sampling_params)) is not None:
            rules = _parsed(source)
            if (vocabulary := _front_end_vocabulary()) is not None:
                masker_for(rules, vocabulary)

    def add_request(self, slot: int, sampling_params: Any) -> bool:
        self._requests.pop(slot, None)  # slots are recycled without notice
        try:
            if (source := _source(sampling_params)) is None:
                return False
            if (masker := self._maskers.get(source)) is None:
                masker = TorchMasker(masker_for(_parsed(source), self._vocabulary))
            self._maskers[source] = masker
            self._requests[slot] = _Request(masker)
        except Exception as error:
            _LOG.error("A request's rules cannot be used, so its reply is empty: %s", error)
            self._requests[slot] = _Request(None)
        return True

    def apply(self, logits: Any, ctx: Any) -> Any:
        if self._requests.keys().isdisjoint(ctx.idx_mapping_np.tolist()):
            return logits
        groups: dict[TorchMasker | None, list[tuple[int, _Request, list[int]]]] = {}
        for row, request, output in self._outputs(ctx):
            groups.setdefault(request.masker, []).append((row, request, output))
        for masker, members in groups.items():
            rows = [row for row, _, _ in members]
            try:
                if masker:
                    logits[rows] = masker.masked(logits[rows], [output for _, _, output in members])
                    continue
            except Exception:
                _LOG.exception("Rules could not be applied, so their replies end here")
            for row, request, _ in members:
                request.masker = None
                logits[row] = -torch.inf
                logits[row, min(self._vocabulary.end_ids, default=0)] = 0
        return logits

    def _outputs(self, ctx: Any) -> list[tuple[int, _Request, list[int]]]:
        """For each row under rules: its request's tokens so far, then its draft tokens."""
        columns = ctx.expanded_idx_mapping, ctx.expanded_local_pos, ctx.pos, ctx.input_ids
        slots, drafted, positions, inputs = torch.stack([c.long() for c in columns]).tolist()
        rows = [row for row, slot in enumerate(slots) if slot in self._requests]
        self._catch_up({slots[row]: positions[row] + 1 for row in rows if not drafted[row]})
        requests = ((row, self._requests[slots[row]]) for row in rows)
        return [
            (row, r, r.output + inputs[row + 1 - drafted[row] : row + 1]) for row, r in requests
        ]

    def _catch_up(self, lengths: dict[int, int]) -> None:
        """Reads the tokens that are new since the last step, in one transfer from the device."""
        slots: list[int] = []
        positions: list[int] = []
        for slot, length in lengths.items():
            output, prompt = self._requests[slot].output, int(self._states.prompt_len.np[slot])
            del output[max(0, length - prompt) :]
            new = range(prompt + len(output), length)
            slots += [slot] * len(new)
            positions += new
        tokens = self._states.all_token_ids.gpu[slots, positions].tolist() if slots else []
        for slot, token in zip(slots, tokens, strict=True):
            self._requests[slot].output.append(token)


def _source(sampling_params: Any) -> str | None:
    arguments = sampling_params.extra_args or {}
    if near := [name for name in arguments if name != VLLM_FIELD and "logitsmith" in name.lower()]:
        raise RequestError(f"vllm_xargs has {near[0]!r}. Did you mean {VLLM_FIELD}?")
    source = arguments.get(VLLM_FIELD)
    if source is not None and not isinstance(source, str):
        raise RequestError(
            f"{VLLM_FIELD} is the rules' JSON as one string. Build it with xargs(rules)."
        )
    return source


def _parsed(source: str) -> RuleSet:
    try:
        listing = json.loads(source)
    except (ValueError, RecursionError) as error:
        raise RequestError(
            f"{VLLM_FIELD} is not JSON ({error}). Build it with xargs(rules)."
        ) from None
    rules = RuleSet(parse_rules(listing, VLLM_FIELD))
    refuse_unmaskable(rules)
    return rules


def _front_end_vocabulary() -> TokenTable | None:
    """vLLM tells a validator nothing of the model, but the object that calls it has its config."""
    if (owner := _frames.vllm_front_end()) is not None and owner not in _FRONT_ENDS:
        _FRONT_ENDS[owner] = _vocabulary_for(owner.model_config)
    return None if owner is None else _FRONT_ENDS[owner]


def _vocabulary_for(config: Any) -> TokenTable:
    end_ids = as_list(config.try_get_generation_config().get("eos_token_id"))
    return vocabulary_of(cached_tokenizer_from_config(config), end_ids)
