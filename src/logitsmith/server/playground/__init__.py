"""The page at `/`. Its own routes are not public API."""
