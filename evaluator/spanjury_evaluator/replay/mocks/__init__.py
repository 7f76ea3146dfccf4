"""Mock files, their delivery to an agent, and the MCP proxy."""
