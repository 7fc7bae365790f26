"""The places where the guard runs. Each is a short loop over the core."""
