"""An OpenAI-compatible reverse proxy that keeps LLM prompt caches warm."""
