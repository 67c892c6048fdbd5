"""Measure what the Bayesian parts of training are worth, and write their page."""

from benchmarks.bayesian import pruning, teachers
from benchmarks.studies.page import page_command

STUDIES = {study.name: study for study in (pruning.STUDY, teachers.STUDY)}

_INTRODUCTION = """# What being Bayesian is worth

- **Pruning.** At 0.5% and 1% density, variational dropout has a slightly lower Brier score than tuned
  magnitude pruning. At 3% the two tie, as they always do in accuracy and in finding errors. Variational
  dropout beats a dense student in Brier score, and below 3% in accuracy too.
- **Five labels a class.** The default teacher has a lower Brier score than the deterministic one. The model
  that flies wins in that and in accuracy, on later captures too.
- **Twenty labels a class.** The teacher wins in both, but the models that fly tie.
- **What it does not buy.** The self-stabilising teacher is slightly worse than a Gaussian one, and their
  flown models tie. No teacher finds its errors better than another. Later captures cost all teachers' models
  equally little, so that robustness comes from the simulated skies and not from the posterior. Only the
  posterior's means fly.

Figures are in per cent, on test pixels, as the mean of three seeds. Error AUROC is how well the top
probability tells right answers from wrong ones. A lead is the default's figure less that row's, so for the
Brier score a negative lead is good. Its interval is a paired 95% bootstrap over seeds and over blocks of
10 x 10 pixels, and one that holds zero is a tie. Three seeds are few, and no allowance is made for the number
of comparisons, so read a narrow win with care. The defaults were tuned on validation pixels of the thesis's
split and on the disjoint split's training fields.

```console
make bayesian                            # about {minutes:.0f} CPU-minutes; writes this page
python -m benchmarks.bayesian pruning    # one study, to build/bayesian/bayesian.md
```"""

main = page_command(STUDIES, _INTRODUCTION, "bayesian.md", "bayesian")

if __name__ == "__main__":
    main()
