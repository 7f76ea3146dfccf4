"""Every SQL statement about production. Nothing here imports the logic that uses it."""
