"""Reads files of recorded requests as a stream, in whatever form they were saved."""

from warmprefix.cli.requestfile.entries import Entry, Origin, OtherEndpoint, Problem
from warmprefix.cli.requestfile.reader import RequestFiles, in_time_order

__all__ = ["Entry", "Origin", "OtherEndpoint", "Problem", "RequestFiles", "in_time_order"]
