"""Where replies come from. `backend.py` has the protocol: a request in, deltas out."""
