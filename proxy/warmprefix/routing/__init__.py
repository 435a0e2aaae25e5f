"""Chooses among an upstream's replicas. Knows nothing of prompts, sockets or the store."""
