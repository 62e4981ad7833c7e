"""Token ids, their exact bytes, and the loaders that find them."""
