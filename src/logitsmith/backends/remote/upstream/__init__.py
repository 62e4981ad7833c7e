"""Talking to the servers that write the text: one file for each kind, and what they share."""
