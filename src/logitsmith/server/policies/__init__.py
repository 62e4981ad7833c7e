"""Which rules hold for which key: reading them, checking them, and changing them in flight."""
