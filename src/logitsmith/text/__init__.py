"""Characters and the forms in which texts are compared. It knows no rule and no model."""
