"""One module a page. Each has a `draw` function."""
