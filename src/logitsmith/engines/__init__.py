"""Engines turn tokens into logits. Everything else about a reply happens above or below them."""
