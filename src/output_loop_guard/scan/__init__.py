"""Replays logs through the detector: what the guard would have cut, and what that would have saved."""
