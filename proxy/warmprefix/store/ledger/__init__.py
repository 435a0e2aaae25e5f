"""The history of requests. `Ledger` is what the rest of the program knows of it."""

from warmprefix.store.ledger.protocol import Ledger, LedgerError

__all__ = ["Ledger", "LedgerError"]
