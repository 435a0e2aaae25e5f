"""One reader a dialect, each filling a `Reply`."""
