"""Rules inside other engines, as logits processors."""
