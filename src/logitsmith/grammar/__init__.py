"""Structured output: JSON schemas and GBNF, enforced by llguidance."""
