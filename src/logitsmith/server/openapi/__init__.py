"""The OpenAPI document, and the schemas from which the dialects describe their routes."""
