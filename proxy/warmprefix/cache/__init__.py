"""Recognises the conversation, predicts the hit and explains the miss. No I/O happens here."""
