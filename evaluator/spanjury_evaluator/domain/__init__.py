"""Plain types that every layer shares. Nothing here reads, writes or asks anything."""
