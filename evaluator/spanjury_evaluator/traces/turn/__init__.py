"""From one turn's spans to its record."""
