"""The detectors beside other guardrail libraries: `make bench-guards`."""
