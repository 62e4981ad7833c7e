"""Judges a text by rules, as it grows. It needs no vocabulary and no logits."""
