"""Chat messages, and the model's template that turns them into tokens."""
