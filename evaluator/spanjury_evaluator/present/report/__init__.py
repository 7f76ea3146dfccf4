"""A run written up for people, as Markdown or as one HTML page."""
