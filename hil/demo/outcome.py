"""What the demo found."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from orbayes.flight import Model, Product
from orbayes.ground.evaluation.scores import Scores
from orbayes.hil.results.page import frames_lost
from orbayes.hil.results.result import Result
from orbayes.shared.link import events
from orbayes.shared.units import format_size


@dataclass(frozen=True)
class Outcome:
    """Scores are on the clear test pixels. `before` and `after` are about smoothing; `after` came down."""

    report: Path
    model: Model
    density: float
    result: Result
    product: Product
    cloud_unknown: float
    uncorrected: Scores
    before: Scores
    after: Scores

    @property
    def captured(self) -> events.CaptureAccepted:
        return self.result.record.events_of(events.CaptureAccepted)[0]

    @property
    def made(self) -> events.ProductReady:
        return self.result.record.events_of(events.ProductReady)[0]

    def as_json(self) -> dict[str, Any]:
        return {
            "report": self.report,
            "weights": self.model.weights,
            "density": self.density,
            "model_bytes": len(self.model.image),
            "product_bytes": self.made.size,
            "findings": asdict(self.product.findings),
            "cloud_unknown": self.cloud_unknown,
            "uncorrected": self.uncorrected.as_json(),
            "before_smoothing": self.before.as_json(),
            "after_smoothing": self.after.as_json(),
            "mission": self.result.as_json(),
        }

    def __str__(self) -> str:
        record, scenario = self.result.record, self.result.scenario
        computer = scenario.computer
        lines = {
            "Model": f"{self.model.weights:,} weights, {self.density:.1%} of its teacher, "
            f"in {format_size(len(self.model.image))}",
            "Uplink": f"{scenario.link.uplink / 125:g} kbit/s, modelled; {frames_lost(record.uplink)} lost",
            "On board": f"{record.cpu_rate:.1%} CPU ({computer.cpu_share:.0%} allowed), "
            f"{format_size(record.peak_resident or 0)} resident "
            f"({format_size(computer.memory or 0)} allowed)",
            "Downlink": f"{format_size(self.made.size)} for a capture of {format_size(self.captured.size)}; "
            "the map equals the ground's",
            "Capture": f"a later one, modelled; {self.product.findings}",
            "Unknown": f"{self.product.unknown_count:,} pixels, with {self.cloud_unknown:.0%} of the cloud",
            "Accuracy": f"{self.after.accuracy:.1%} ({self.uncorrected.accuracy:.1%} without the screen) on "
            f"{self.after.pixels:,} clear test pixels, {len(self.product.classes)} classes, "
            "75% split, seed 0",
            "Report": str(self.report.absolute()),
        }
        return "\n".join(f"{label + ':':<10}{text}" for label, text in lines.items())
