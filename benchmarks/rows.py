"""One line of the speed table: one workload, timed for a baseline and for the product."""

from dataclasses import dataclass

HEADER = "| Work | Baseline | Its time | Ours | Speed-up |\n| --- | --- | --- | --- | --- |"


@dataclass(frozen=True)
class Row:
    workload: str
    baseline: str
    baseline_seconds: float
    product_seconds: float

    def __str__(self) -> str:
        times = f"{self.baseline_seconds:.3g} s | {self.product_seconds:.3g} s"
        speedup = self.baseline_seconds / self.product_seconds
        return f"| {self.workload} | {self.baseline} | {times} | {speedup:.2f}× |"
