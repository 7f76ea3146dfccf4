"""Cases that a model writes, for people to review."""
