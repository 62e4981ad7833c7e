"""What `detect` can name: one file for each built-in kind of value, and the users' own."""
