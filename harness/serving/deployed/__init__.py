"""`tiltyard gateway`: the defenses in front of real servers, for real clients."""
