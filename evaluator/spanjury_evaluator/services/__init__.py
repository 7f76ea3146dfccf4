"""What a user can do: runs, comparisons, production, datasets and reviews."""
