"""Hardens a local model on the breaches of the user's own scenario."""
