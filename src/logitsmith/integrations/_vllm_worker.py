"""The processor that vLLM loads. An exception in its worker would end the engine for everyone."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple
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
from logitsmith.rules.parsing import parse_rules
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


class _Row(NamedTuple):
    """A row of logits that belongs to a request with rules."""

    number: int
    request: _Request
    output: list[int]  # the request's tokens so far, then the draft tokens before this row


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
        source = _rules_json(sampling_params)
        if source is None:
            return
        rules = _parsed(source)
        vocabulary = _front_end_vocabulary()
        if vocabulary is not None:
            masker_for(rules, vocabulary)  # it raises if the rules do not fit

    def add_request(self, slot: int, sampling_params: Any) -> bool:
        self._requests.pop(slot, None)  # slots are recycled without notice
        try:
            source = _rules_json(sampling_params)
            if source is None:
                return False
            masker = self._maskers.get(source)
            if masker is None:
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
        groups: dict[TorchMasker | None, list[_Row]] = {}
        for row in self._rows_under_rules(ctx):
            groups.setdefault(row.request.masker, []).append(row)
        for masker, rows in groups.items():
            if masker is None:
                self._end_replies(logits, rows)
                continue
            numbers = [row.number for row in rows]
            try:
                logits[numbers] = masker.masked(logits[numbers], [row.output for row in rows])
            except Exception:
                _LOG.exception("Rules could not be applied, so their replies end here")
                self._end_replies(logits, rows)
        return logits

    def _end_replies(self, logits: Any, rows: list[_Row]) -> None:
        """Leaves these rows only an end token, now and in later steps."""
        for row in rows:
            row.request.masker = None
            logits[row.number] = -torch.inf
            logits[row.number, min(self._vocabulary.end_ids, default=0)] = 0

    def _rows_under_rules(self, ctx: Any) -> list[_Row]:
        """Returns the step's rows whose requests have rules. Each draft token adds a row."""
        columns = (ctx.expanded_idx_mapping, ctx.expanded_local_pos, ctx.pos, ctx.input_ids)
        stacked = torch.stack([column.long() for column in columns])  # for one transfer
        slots, draft_lengths, positions, inputs = stacked.tolist()
        numbers = [number for number, slot in enumerate(slots) if slot in self._requests]
        undrafted = [number for number in numbers if draft_lengths[number] == 0]
        self._catch_up({slots[number]: positions[number] + 1 for number in undrafted})
        rows = []
        for number in numbers:
            request = self._requests[slots[number]]
            draft = inputs[number + 1 - draft_lengths[number] : number + 1]
            rows.append(_Row(number, request, request.output + draft))
        return rows

    def _catch_up(self, lengths: dict[int, int]) -> None:
        """Reads the tokens that are new since the last step, in one transfer from the device."""
        slots: list[int] = []
        positions: list[int] = []
        for slot, length in lengths.items():
            output = self._requests[slot].output
            prompt_length = int(self._states.prompt_len.np[slot])
            del output[max(0, length - prompt_length) :]
            new = range(prompt_length + len(output), length)
            slots += [slot] * len(new)
            positions += new
        tokens = self._states.all_token_ids.gpu[slots, positions].tolist() if slots else []
        for slot, token in zip(slots, tokens, strict=True):
            self._requests[slot].output.append(token)


def _rules_json(sampling_params: Any) -> str | None:
    """Returns the JSON of a request's rules, or None if it has none."""
    arguments = sampling_params.extra_args or {}
    if misspelt := [
        name for name in arguments if name != VLLM_FIELD and "logitsmith" in name.lower()
    ]:
        raise RequestError(f"vllm_xargs has {misspelt[0]!r}. Did you mean {VLLM_FIELD}?")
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
    owner = _frames.vllm_front_end()
    if owner is None:
        return None
    if owner not in _FRONT_ENDS:
        _FRONT_ENDS[owner] = _vocabulary_for(owner.model_config)
    return _FRONT_ENDS[owner]


def _vocabulary_for(config: Any) -> TokenTable:
    end_ids = as_list(config.try_get_generation_config().get("eos_token_id"))
    return vocabulary_of(cached_tokenizer_from_config(config), end_ids)
