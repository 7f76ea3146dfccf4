"""Testing the cause of a failure: its case is played again with one step corrected."""
