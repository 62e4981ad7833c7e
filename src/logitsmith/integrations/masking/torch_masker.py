"""Applies a masker's edits to a batch of logits, on whatever device they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from logitsmith.integrations.masking.masker import Masker


class TorchMasker:
    """The dense masks go to the device once; a step sends only the few ids that depend on it."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._closed = len(masker.dense)  # the number of a further row, which bans every token
        self._tables: dict[tuple[Any, int], tuple[Any, Any, Any]] = {}

    def masked(self, logits: Any, outputs: Sequence[Sequence[int]]) -> Any:
        """Returns a new tensor. `outputs` has each row's tokens so far, without the prompt."""
        device = logits.device
        width = logits.shape[-1]
        if device.type == "cpu" and logits.dtype == torch.float32:  # numpy's calls cost less
            copied = logits.detach().numpy().copy()
            for row, output in zip(copied, outputs, strict=True):
                self._masker.apply(row, output)
            return torch.from_numpy(copied)
        if (device, width) not in self._tables:
            self._tables[device, width] = self._upload(device, width)
        dense, fixed_ids, fixed_values = self._tables[device, width]
        edits = [self._masker.edit(output) for output in outputs]
        kinds = np.array([self._closed if edit.dense is None else edit.dense for edit in edits])
        rows = np.repeat(np.arange(len(edits)), [len(edit.shifts.ids) for edit in edits])
        ids = np.concatenate([edit.shifts.ids for edit in edits])
        values = np.concatenate([edit.shifts.values for edit in edits])
        present = ids < width
        rows = rows[present]
        ids = ids[present]
        values = values[present]

        result = dense.index_select(0, torch.as_tensor(kinds, device=device))
        if len(ids):
            at = tuple(torch.as_tensor(np.stack([rows, ids]), device=device))
            reopened = torch.as_tensor(kinds[rows] == self._closed, device=device)
            shifts = torch.as_tensor(values, device=device)
            result[at] = result[at].masked_fill(reopened, 0) + shifts
        if len(fixed_ids):
            most = min(torch.finfo(logits.dtype).max / 2, 1e30)
            before = logits[:, fixed_ids]
            logits = logits.clone()
            fixed = fixed_values.clamp(-most, most).to(logits.dtype)
            logits[:, fixed_ids] = torch.where(before > -torch.inf, fixed, before)
        result = result.add_(logits).to(logits.dtype)
        for end in self._masker.ends[:1]:  # a row with nothing left would be NaN to the sampler
            result[:, end].masked_fill_(result.amax(-1) == -torch.inf, 0)
        return result

    def _upload(self, device: Any, width: int) -> tuple[Any, Any, Any]:
        rules = self._masker.tokens
        padding = -np.inf if rules.has_allow_list else 0  # for logits beyond the vocabulary
        dense = np.full((self._closed + 1, width), padding, np.float32)
        dense[: self._closed, : len(rules.bias)] = np.stack(self._masker.dense)[:, :width]
        dense[self._closed] = -np.inf
        present = self._masker.fixed_ids < width
        arrays = dense, self._masker.fixed_ids[present], self._masker.fixed_values[present]
        return tuple(torch.as_tensor(array, device=device) for array in arrays)
