"""The analysts' part of learning in orbit, with a file of true classes standing in for their work."""

from pathlib import Path

import numpy as np

from orbayes.flight import read_product
from orbayes.ground.training.run import Run
from orbayes.hil.failure import MissionFailure
from orbayes.hil.mission.record import Intervention
from orbayes.hil.mission.satellite import Satellite
from orbayes.hil.results.truth import true_classes
from orbayes.hil.scenario.timeline import UpdateEntry
from orbayes.shared.errors import OrbayesError


def send_update(satellite: Satellite, entry: UpdateEntry, folder: Path) -> None:
    """Label pixels of a product's spectra, learn from them, and queue the signed difference.

    Each update goes on from the one before, and is kept as a numbered run in `folder`.
    """
    # These bring torch, which most scenarios can do without.
    from orbayes.ground.learning.suggest import suggest
    from orbayes.ground.learning.update import update

    record = satellite.record
    if (delivery := record.deliveries.get(entry.product)) is None:
        raise MissionFailure(f"An update needs the product of {entry.product}, which is not down yet.")
    earlier = len(list(folder.glob("[0-9]*")))
    old, product = Run.open(entry.run or folder / str(earlier)), read_product(delivery.file)
    truth, classes = true_classes(record.captures[entry.product].file, entry.labels, product.classes)
    try:
        chosen = suggest(old, product, entry.pixels, among=truth >= 0)
        labels, places = np.zeros(truth.shape, np.int32), (chosen.rows, chosen.columns)
        labels[places] = np.array([known.id for known in classes])[truth[places]]
        new = update(old, product, labels, folder / str(earlier + 1), progress=False)
    except OrbayesError as error:
        raise MissionFailure(f"No update could be made from {entry.product}. {error}") from error
    text = f"Took the true classes of {len(chosen.rows)} spectra of {entry.product}."
    record.actions.append(Intervention(satellite.now, "labels", text))
    satellite.upload(new.sparse, base=old.sparse)
