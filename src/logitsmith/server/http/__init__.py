"""The HTTP plumbing: admission, bodies, worker threads and event streams."""
