"""One file for each model API. Each is found by its presence here."""
