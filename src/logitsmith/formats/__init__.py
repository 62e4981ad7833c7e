"""How the families of models mark a reply's thought and its calls, and how those are read."""
