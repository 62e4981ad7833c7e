"""The record of what rules did: shadow rules, the audit log, and the counts for the metrics."""
