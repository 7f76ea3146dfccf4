"""Starting, resuming, re-scoring and moving runs."""
