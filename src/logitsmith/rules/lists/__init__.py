"""Reads the lists that users already have. `files.py` is the way in.

`documents.py` (JSON), `yaml_files.py` and `lines.py` (text) read each format into entries. They use
`frontends.py`, `vale.py` and `codespell.py` for other tools' files, `modules.py` for lists in code,
`patterns.py` for regular expressions, and `layouts.py` and `tables.py` for tables. `collector.py`
makes rules of the entries.

No entry is dropped or edited on a guess. Only the syntax of a documented format is taken off. What
merely looks like syntax is kept and warned of, and a file that could mean two things is refused.
"""
