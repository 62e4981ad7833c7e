"""Crops and copies the caches of transformers' models, whatever their layers hold."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer


class HostCopy(NamedTuple):
    """A cache in main memory. In a partial one, the full-attention layers are None."""

    cache: Any
    devices: list[Any]  # where each of its tensors came from


def layers_of(cache: Any) -> list[Any]:
    """Returns a standard cache's layers. Any other kind is treated as one opaque layer."""
    return list(cache.layers) if type(cache) is DynamicCache else [cache]


def is_full_attention(layer: Any) -> bool:
    """Whether the layer keeps every token. Its subclasses do not, or keep more."""
    return type(layer) is DynamicLayer


def crop(cache: Any, held: int, length: int) -> bool:
    """Keeps the first `length` of the `held` tokens, or returns False and changes nothing."""
    if can_crop := all(
        is_full_attention(layer)
        or (type(layer) is DynamicSlidingWindowLayer and held < layer.sliding_window)
        for layer in layers_of(cache)
    ):
        _crop_layers(layers_of(cache), length)
    return can_crop


def size_of(cache: Any, *, partial: bool) -> int:
    """Returns the bytes that `to_host` would copy."""
    return sum(tensor.nbytes for tensor in tensors_in(cache, _left_out(cache, partial)))


def to_host(cache: Any, *, partial: bool) -> HostCopy:
    """Copies a cache into main memory."""
    left_out = _left_out(cache, partial)
    tensors = list(tensors_in(cache, left_out))
    moved = {id(tensor): tensor.to("cpu", copy=True) for tensor in tensors}
    # deepcopy takes what its memo holds for an object instead of copying that object.
    copied = copy.deepcopy(cache, moved | dict.fromkeys(left_out))
    return HostCopy(copied, [tensor.device for tensor in tensors])


def from_host(saved: HostCopy, current: Any, length: int) -> Any:
    """Returns a cache of `length` tokens. The layers that `saved` lacks come from `current`."""
    pairs = zip(tensors_in(saved.cache), saved.devices, strict=True)
    cache = copy.deepcopy(saved.cache, {id(t): t.to(device, copy=True) for t, device in pairs})
    for index, layer in enumerate(layers_of(cache)):
        if layer is None and cache is not None:
            cache.layers[index] = current.layers[index]
            _crop_layers([cache.layers[index]], length)
    return cache


def tensors_in(root: Any, skipped: frozenset[int] = frozenset()) -> Iterator[Any]:
    """Yields each tensor under `root` once, in a fixed order. `skipped` holds objects' ids."""
    seen, pending = set(skipped), [root]
    while pending:
        if id(item := pending.pop()) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, torch.Tensor):
            yield item
        elif isinstance(item, list | tuple):
            pending += item
        elif not isinstance(item, type):
            pending += (item if isinstance(item, dict) else getattr(item, "__dict__", {})).values()


def _left_out(cache: Any, partial: bool) -> frozenset[int]:
    return frozenset(map(id, filter(is_full_attention, layers_of(cache))) if partial else ())


def _crop_layers(layers: list[Any], length: int) -> None:
    for layer in layers:
        if (surplus := layer.get_seq_length() - length) > 0:
            layer.crop(-surplus)
