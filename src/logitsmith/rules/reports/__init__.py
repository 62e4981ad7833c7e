"""What can be said about compiled rules: explanations, warnings and exports."""
