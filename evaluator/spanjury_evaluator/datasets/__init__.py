"""From case and mock files to cases and mocks."""
