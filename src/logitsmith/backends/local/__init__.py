"""A model that runs in this process: its scheduler, its slots, and the tasks that they run."""
