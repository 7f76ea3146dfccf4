"""SQL for people: views over the spans, a guard for their queries, and a cookbook."""
