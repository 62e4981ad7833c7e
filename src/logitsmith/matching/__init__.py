"""Finds phrases, patterns, characters and stop strings in text. It knows no rule and no token."""
