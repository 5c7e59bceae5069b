"""`tiltyard init`: writes a scenario for the servers of a user's MCP client."""
