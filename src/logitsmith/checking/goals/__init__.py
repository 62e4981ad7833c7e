"""Each goal says whether a reply may end, whether it must, and what it still lacks."""
