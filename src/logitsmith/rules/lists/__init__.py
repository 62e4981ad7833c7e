"""Reads the lists that users already have. Where a guess could be wrong, it says so or stops."""
