"""AgentScope."""
