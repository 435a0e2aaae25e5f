"""Keeps the metrics and the spans in step with the requests."""

from collections.abc import Mapping

from warmprefix.record import Record
from warmprefix.telemetry.metrics import Metrics
from warmprefix.telemetry.spans import Spans


class Monitor:
    def __init__(self, metrics: Metrics, spans: Spans | None) -> None:
        self._metrics, self._spans, self._open = metrics, spans, 0
        metrics.track("open_requests", "Analysed requests under way.", lambda: self._open)

    def arrived(self, request_id: str, headers: Mapping[str, str]) -> Mapping[str, str]:
        self._open += 1
        return self._spans.begin(request_id, headers) if self._spans else {}

    def ended(self, record: Record) -> None:
        self._open -= 1
        self._metrics.observe(record)
        if self._spans:
            self._spans.end(record)

    async def close(self) -> None:
        if self._spans:
            await self._spans.close()
