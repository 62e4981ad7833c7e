"""Rules inside other engines: thin adapters over one masking core."""
