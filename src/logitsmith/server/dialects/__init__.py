"""The wire formats, one to a file. `dialect.py` has their base class."""
