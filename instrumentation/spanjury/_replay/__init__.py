"""The agent's side of a replay. It runs in the agent's environment, so it needs only the SDK."""
