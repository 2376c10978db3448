"""A histogram that costs a scheduling attempt one lookup and two additions."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from opentelemetry.metrics import Meter
from prometheus_client.core import HistogramMetricFamily


class Histogram:
    """For /metrics. The SDK is many times slower, so it gets a `meter` only if that exports."""

    def __init__(
        self,
        name: str,
        about: str,
        bounds: Sequence[float],
        labels: Sequence[str],
        meter: Meter | None,
    ) -> None:
        self._name, self._about, self._bounds, self._labels = name, about, bounds, labels
        self._series: dict[tuple[str, ...], list[float]] = defaultdict(
            lambda: [0] * (len(bounds) + 2)
        )
        """By label values, a count for each bucket and then the sum, to be copied in one step."""
        self._exported = meter and meter.create_histogram(
            name, description=about, explicit_bucket_boundaries_advisory=bounds
        )

    def record(self, value: float, *label_values: str) -> None:
        value = max(value, 0)  # The clock may have been set back.
        series = self._series[label_values]
        series[bisect_left(self._bounds, value)] += 1
        series[-1] += value
        if self._exported:
            self._exported.record(value, dict(zip(self._labels, label_values, strict=True)))

    def family(self) -> HistogramMetricFamily:
        """May be called from any thread."""
        family = HistogramMetricFamily(self._name, self._about, labels=self._labels)
        bounds = [*map(str, self._bounds), "+Inf"]
        for label_values, series in list(self._series.items()):
            *counts, total = series.copy()
            buckets = list(zip(bounds, accumulate(counts), strict=True))
            family.add_metric(label_values, buckets, total)
        return family
