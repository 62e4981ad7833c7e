"""Rules, and what they compile to for one vocabulary."""
