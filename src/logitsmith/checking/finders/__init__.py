"""Each finder says which spans of a text match, and from where text must be held."""
