"""`manifest.json`, and `tiltyard rerun`, which plays its cases again in another place."""
