"""Questions that need a model, and the client that asks them."""
