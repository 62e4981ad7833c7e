"""Bodies for the OpenAPI document, which FastAPI cannot see: the routes read their own."""
