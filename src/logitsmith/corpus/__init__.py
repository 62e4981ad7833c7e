"""Finished texts: reading them from files, and finding what they overuse."""
