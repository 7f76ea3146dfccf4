"""Following the data from where a fault showed back to where it began."""
