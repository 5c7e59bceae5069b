"""`tiltyard calibrate`: measures a judge's errors."""
