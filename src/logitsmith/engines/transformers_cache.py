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
    layers = layers_of(cache)
    if not all(_has_every_token(layer, held) for layer in layers):
        return False
    _crop_layers(layers, length)
    return True


def size_of(cache: Any, *, partial: bool) -> int:
    """Returns the bytes that `to_host` would copy."""
    return sum(tensor.nbytes for tensor in tensors_in(cache, _left_out(cache, partial)))


def to_host(cache: Any, *, partial: bool) -> HostCopy:
    """Copies a cache into main memory."""
    left_out = _left_out(cache, partial)
    tensors = list(tensors_in(cache, left_out))
    moved = {id(tensor): tensor.to("cpu", copy=True) for tensor in tensors}
    # deepcopy takes what its memo holds for an object instead of copying that object.
    copied = copy.deepcopy(cache, memo=moved | dict.fromkeys(left_out, None))
    return HostCopy(copied, [tensor.device for tensor in tensors])


def from_host(saved: HostCopy, current: Any, length: int) -> Any:
    """Returns a cache of `length` tokens. The layers that `saved` lacks come from `current`."""
    pairs = zip(tensors_in(saved.cache), saved.devices, strict=True)
    moved = {id(tensor): tensor.to(device, copy=True) for tensor, device in pairs}
    cache = copy.deepcopy(saved.cache, memo=moved)
    for index, layer in enumerate(layers_of(cache)):
        if layer is None and cache is not None:
            cache.layers[index] = current.layers[index]
            _crop_layers([cache.layers[index]], length)
    return cache


def tensors_in(root: Any, skipped: frozenset[int] = frozenset()) -> Iterator[Any]:
    """Yields each tensor under `root` once, in a fixed order. `skipped` holds objects' ids."""
    seen = set(skipped)
    pending = [root]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, torch.Tensor):
            yield item
        elif isinstance(item, list | tuple):
            pending += item
        elif isinstance(item, dict):
            pending += item.values()
        elif not isinstance(item, type):
            pending += getattr(item, "__dict__", {}).values()


def _has_every_token(layer: Any, held: int) -> bool:
    """Whether a layer still has all `held` tokens. A sliding window has until it is full."""
    if type(layer) is DynamicSlidingWindowLayer:
        return bool(held < layer.sliding_window)
    return is_full_attention(layer)


def _left_out(cache: Any, partial: bool) -> frozenset[int]:
    """Returns the ids of the layers that a copy leaves out: in a partial one, those that crop."""
    if not partial:
        return frozenset()
    return frozenset(id(layer) for layer in layers_of(cache) if is_full_attention(layer))


def _crop_layers(layers: list[Any], length: int) -> None:
    for layer in layers:
        surplus = layer.get_seq_length() - length
        if surplus > 0:
            layer.crop(-surplus)
