"""Several runs side by side: `tiltyard leaderboard` and `tiltyard compare`."""
