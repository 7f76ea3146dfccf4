"""The evaluator's tables, and every SQL statement on them."""
