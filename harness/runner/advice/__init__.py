"""What to change: candidate defenses, tried on a run's recorded episodes."""
