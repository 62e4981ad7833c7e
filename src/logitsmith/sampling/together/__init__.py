"""Sampling for all the rows of a step at once.

On a few dozen tokens, numpy's cost is in its calls and not in the numbers. These modules give what
`shortlist`, `samplers` and `draw` give for each row, in as many calls as those need for one.
"""

FEWEST_ROWS = 4  # fewer are quicker one by one
