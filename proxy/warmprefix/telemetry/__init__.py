"""Where records and the proxy's own messages go."""
