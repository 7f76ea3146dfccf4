"""The model boundary: where a run records, replays and alters the calls that models get."""
