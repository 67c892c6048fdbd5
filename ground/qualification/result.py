"""All that a qualification found."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from orbayes.flight import Model
from orbayes.ground.evaluation.scores import Scores
from orbayes.ground.qualification.accuracy import Accuracy, Comparison
from orbayes.ground.qualification.costs import Costs
from orbayes.ground.qualification.requirements import Requirements
from orbayes.ground.qualification.stress import Curve
from orbayes.ground.report.checks import Check


@dataclass(frozen=True)
class Qualification:
    """The verdict of `qualify`, and the measurements behind it.

    Attributes
    ----------
    checks
        Each has a ``claim``, whether it ``passed``, a ``detail``, and whether the labels have ``shown`` that.
    warnings
        What weakens the evidence, such as labels that the model learnt.
    comparison
        With the `old` model, if there is one.
    stress
        A modelled curve for each change of sky or camera, over `stress_pixels` labelled pixels.
    """

    model: Model
    old: Model | None
    requirements: Requirements
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]
    scores: Scores
    accuracy: Accuracy
    comparison: Comparison | None
    stress: tuple[Curve, ...]
    stress_pixels: int
    costs: Costs

    @property
    def passed(self) -> bool:
        """Whether every check did."""
        return all(check.passed for check in self.checks)

    @property
    def outcome(self) -> Literal["passed", "failed", "not shown"]:
        """It is "not shown" if no check fails, but the labels are too few to decide one."""
        failed = any(check.shown and not check.passed for check in self.checks)
        return "passed" if self.passed else "failed" if failed else "not shown"

    @property
    def verdict(self) -> str:
        """One sentence."""
        outcomes, name = [check.outcome for check in self.checks], self.model.name
        if self.outcome == "failed":
            return f"{name} fails {outcomes.count('FAIL')} of {len(outcomes)} checks."
        if self.outcome == "not shown":
            undecided = f"{outcomes.count('NOT SHOWN')} of {len(outcomes)} checks"
            return f"{name} is not shown to be fit: {undecided} need labels in more places or captures."
        learnt = ", but on labels that it learnt" if self.accuracy.learnt else ""
        return f"{name} passes all {len(outcomes)} checks{learnt}."

    def as_json(self) -> dict[str, Any]:
        """The content of ``qualification.json``. Shares are fractions, and costs bytes or seconds."""
        against = self.old and self.comparison and {"model": _named(self.old), **asdict(self.comparison)}
        return {
            "kind": "qualification",
            "version": 1,
            "passed": self.passed,
            "outcome": self.outcome,
            "model": _named(self.model),
            "checks": [asdict(check) for check in self.checks],
            "warnings": list(self.warnings),
            "accuracy": {**asdict(self.accuracy), "confusion": self.scores.confusion.tolist()},
            "against": against,
            "stress": {"modelled": True, "pixels": self.stress_pixels, "curves": [*map(asdict, self.stress)]},
            "costs": asdict(self.costs),
            "requirements": self.requirements.model_dump(mode="json"),
        }


def _named(model: Model) -> dict[str, str]:
    return {"name": model.name, "id": model.id}
