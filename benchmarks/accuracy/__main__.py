"""Run the accuracy studies that are not yet done, and write their page."""

from benchmarks.accuracy import comparison, later, orbit, starter
from benchmarks.studies.page import page_command

STUDIES = {
    study.name: study for study in (*later.STUDIES, starter.STUDY, *comparison.STUDIES, *orbit.STUDIES)
}

_INTRODUCTION = """# Results

This page measures the models that fly. Every figure is the flight core's, for the default
[recipe](formats/recipe.md), on test pixels. Accuracy, recall, Brier score and ECE (15 bins) are in
per cent, as the mean over the seeds shown.

```console
python -m benchmarks.accuracy               # all studies; those below took {minutes:.0f} CPU-minutes
python -m benchmarks.accuracy thesis peers  # some, to build/accuracy/results.md
python -m benchmarks.accuracy --quick       # only to show that they run
```

Finished cells are kept in `build/accuracy`, so an interrupted run goes on; after a change to the code,
delete that folder. The data sets are read from the folder that `ORBAYES_DATA` names, and
`benchmarks/scenes.py` defines the splits. Training rounds differently on each kind of processor, so expect a
run to differ from these about as much as the seeds do.

## How to read these figures

**No row is a blind test.** The method was developed on these data sets: mostly on other 6S skies and other
pairings of the real captures, but with the test scores in view too.

The real later captures are data that training never saw. Indian Pines flatters any method, in three ways:

- In the random splits, a test pixel's neighbours are in training.
- Training sees the spectra of the whole scene, test pixels included, though never their labels.
- The disjoint split gains several points from [label propagation](training.md#label-propagation) over the
  fields of the training scene. So do not expect its accuracy on other ground. The modelled later captures
  show that same ground."""


main = page_command(STUDIES, _INTRODUCTION, "results.md", "accuracy")

if __name__ == "__main__":
    main()
