"""OpenAI's batch format: requests from one file, answered as the server would, into another."""
