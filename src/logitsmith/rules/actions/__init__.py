"""The actions, which say what a rule does. `table.py` lists them."""
