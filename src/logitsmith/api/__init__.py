"""What a user gives and gets, on any backend and in any wire format."""
