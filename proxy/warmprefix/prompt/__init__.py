"""From body bytes to a dialect-neutral `Prompt`, and from an edited `Prompt` back to bytes."""
