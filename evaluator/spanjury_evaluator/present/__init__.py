"""What a screen or a report shows, apart from how it is drawn."""
