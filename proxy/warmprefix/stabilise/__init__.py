"""Edits that keep a prompt's prefix stable. One edit a file; `edits.py` orders them."""
