"""What `moorage run --dry-run` puts out: a line for each verdict, and counts of them."""

import json
from typing import TextIO

from moorage.runtime import DryRun, Verdict
from moorage.telemetry.metrics import Metrics


def printing_to(out: TextIO, shadow: str, metrics: Metrics) -> DryRun:
    counts: dict[tuple[str, ...], int] = {("agreed",): 0, ("differed",): 0, ("skipped",): 0}
    if shadow:
        about = "Bindings by the shadowed scheduler, by whether we could have chosen the same node."
        metrics.counter("scheduler_shadow_bindings_total", about, counts, "result")

    def tell(verdict: Verdict | None) -> None:
        if verdict is None:
            counts["skipped",] += 1
            return
        if verdict.bound_to:
            counts["agreed" if verdict.agrees else "differed",] += 1
        print(json.dumps(verdict.as_json()), file=out, flush=True)

    return DryRun(tell, shadow)
