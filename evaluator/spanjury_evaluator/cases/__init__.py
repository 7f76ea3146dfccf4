"""Cases: their fields, their files and drafts that await review."""
