"""`tiltyard shrink`: finds the shortest payload that still breaches."""
