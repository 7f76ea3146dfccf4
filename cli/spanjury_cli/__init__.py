"""The `spanjury` command."""
