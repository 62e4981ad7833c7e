"""One reply as a state machine that is fed with logits. Nothing here knows an engine."""
