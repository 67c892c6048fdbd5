"""What became of a user's labels, for a program or for a person."""

from typing import Any

from orbayes.ground.dataset.training_set import TrainingSet, count_labels
from orbayes.ground.report.page import Table
from orbayes.ground.report.tables import as_text
from orbayes.ground.scenes.wavelengths import describe_bands


def label_account(training_set: TrainingSet) -> dict[str, Any]:
    """The usable and lost labels of each class, as JSON holds them."""
    description = training_set.description
    training, validation = count_labels(training_set.tiles, len(description.classes))
    lost, names = training_set.lost_by_class, {land.name for land in description.classes}
    return {
        "scenes": len({tile.scene for tile in training_set.tiles}),
        "bands": len(description.bands),
        "dropped_bands": [number for number, band in enumerate(description.bands, 1) if not band.used],
        "labelled_pixels": training_set.labelled_pixels,
        "usable_pixels": int(training.sum() + validation.sum()),
        "classes": [
            {
                "id": land.id,
                "name": land.name,
                "training": int(training[index]),
                "validation": int(validation[index]),
                "lost": lost.get(land.name, 0),
            }
            for index, land in enumerate(description.classes)
        ],
        "lost_classes": {name: count for name, count in lost.items() if name not in names},
        "lost_labels": dict(training_set.lost_labels),
        "validation_method": training_set.validation_method,
        "warnings": list(training_set.warnings),
    }


def format_account(training_set: TrainingSet) -> str:
    account = label_account(training_set)
    counts = ("training", "validation", "lost")
    rows = [(row["name"], str(row["id"]), *(f"{row[key]:,}" for key in counts)) for row in account["classes"]]
    rows += [(name, "", "0", "0", f"{count:,}") for name, count in account["lost_classes"].items()]
    scenes = f"{account['scenes']:,} scene{'s' * (account['scenes'] != 1)}"
    lines = [
        f"{scenes} of {describe_bands(training_set.description.bands)}.",
        f"{account['usable_pixels']:,} of {account['labelled_pixels']:,} labelled pixels are usable. "
        f"Validation: {account['validation_method']}.",
        as_text(Table(("Class", "Id", *map(str.capitalize, counts)), rows)),
        *(f"Lost {reason}: {count:,}" for reason, count in account["lost_labels"].items()),
        *([] if account["lost_labels"] else ["No label was lost."]),
        *(f"Warning: {warning}" for warning in account["warnings"]),
    ]
    return "\n".join(lines)
