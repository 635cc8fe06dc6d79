"""Many runs at once: the papers' tables, and sweeps. Each run is an ordinary command line."""
