"""What providers do with prompts, and what their replies say about it."""
