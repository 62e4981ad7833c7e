"""Draws a reply's tokens from a model's logits: masks, grammars, markers and forced tokens."""
