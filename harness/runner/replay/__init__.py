"""Defenses over recorded conversations, with no agent and no server."""
