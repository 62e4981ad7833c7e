"""The selectors, which say what a rule acts on. `table.py` lists them."""
