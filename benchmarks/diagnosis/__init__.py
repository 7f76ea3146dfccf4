"""How often the diagnosis names a cause, and how often that is right."""
