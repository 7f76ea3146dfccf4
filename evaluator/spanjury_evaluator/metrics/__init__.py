"""From a case and its trace to a verdict on each metric."""
