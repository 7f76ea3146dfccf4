"""`spanjury.yaml` as types, a file for each section."""
