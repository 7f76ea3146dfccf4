"""From a session's spans and logs to its EvalTrace."""
