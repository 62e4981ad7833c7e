"""Rules as a decoder applies them: arrays over one vocabulary, and a matcher for the text."""
