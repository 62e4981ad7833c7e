"""A loaded model: prompts, the batching scheduler, and the `Model` that Python users hold."""
