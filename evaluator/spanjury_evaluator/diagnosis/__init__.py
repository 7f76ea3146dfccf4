"""From verdicts to whether a case passed, and the cause if it did not."""
