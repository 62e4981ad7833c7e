"""The backend for a model that another server runs. `backend.py` is the way in."""
