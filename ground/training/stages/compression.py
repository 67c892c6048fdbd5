"""The two networks that fly, each within the weights that the density leaves."""

import copy
from bisect import bisect_right
from dataclasses import replace
from itertools import pairwise

from orbayes.ground.bayes.choices import Design, Schedule
from orbayes.ground.bayes.compression import distil, variational_dropout
from orbayes.ground.bayes.designs import restore
from orbayes.ground.bayes.fitting import Examples, Progress, fit
from orbayes.ground.bayes.modules.network import Network
from orbayes.ground.bayes.pruning import prune_and_compact
from orbayes.ground.training.stages.problem import Problem
from orbayes.ground.training.stages.teaching import REFIT_SHARE

STUDENT = Design("deterministic")
_WIDEST_STUDENT = 256
# Among fewer weights than this share of the teacher's, variational dropout has too little time to choose.
_LEAST_KEPT_SHARE = 0.03
_DROPOUT_KL_WEIGHT = 0.1
_POSTERIOR_KL_WEIGHT = 0.01
# Shares of the recipe's distillation steps.
_STUDENT_SHARE = 1.3
_THINNING_SHARE = 0.15
_VARIANCE_SHARE = 0.06


def train_sparse(
    problem: Problem, teacher: Network, lessons: Examples, keep: int, progress: Progress
) -> Network:
    """Variational dropout from the teacher's means or, if it is far too large, from a smaller imitation."""
    if keep < _LEAST_KEPT_SHARE * teacher.weights:
        widths = student_widths(lessons.inputs.shape[1], problem.classes, 8 * keep)
        teacher = distil(lessons, widths, _schedule(problem, lessons, REFIT_SHARE))
    recipe = problem.recipe.distillation
    dropout = replace(
        _schedule(problem, lessons, recipe.dropout_steps / recipe.steps),
        learning_rate=recipe.learning_rate / 2,
        kl_weight=_DROPOUT_KL_WEIGHT,
        kl_warmup=0.2,
        variance_rate=10,
    )
    pruned = prune_and_compact(variational_dropout(teacher, lessons, dropout, progress), keep)
    return _fit_means(pruned, lessons, _schedule(problem, lessons, 1), progress)


def train_student(problem: Problem, lessons: Examples, keep: int, progress: Progress) -> Network:
    widths = student_widths(lessons.inputs.shape[1], problem.classes, keep)
    return distil(lessons, widths, _schedule(problem, lessons, _STUDENT_SHARE), progress)


def refit(problem: Problem, network: Network, lessons: Examples, progress: Progress) -> Network:
    """A copy that has gone on learning, with the same pattern of weights."""
    return _fit_means(network, lessons, _schedule(problem, lessons, REFIT_SHARE), progress)


def thin(problem: Problem, sparse: Network, lessons: Examples, keep: int) -> Network:
    """A rough guess at what a lower density would give: pruned further, and briefly trained."""
    return _fit_means(prune_and_compact(sparse, keep), lessons, _schedule(problem, lessons, _THINNING_SHARE))


def fit_variances(problem: Problem, sparse: Network, lessons: Examples) -> Network:
    """A copy whose variances suit its final means, which stay: the posterior that an update starts from."""
    fitted = copy.deepcopy(sparse)
    for name, parameter in fitted.named_parameters():
        parameter.requires_grad_(name.endswith("log_variance"))
    schedule = _schedule(problem, lessons, _VARIANCE_SHARE)
    fit(fitted, lessons, replace(schedule, kl_weight=_POSTERIOR_KL_WEIGHT, variance_rate=15))
    return fitted.requires_grad_(True)


def _fit_means(
    network: Network, lessons: Examples, schedule: Schedule, progress: Progress | None = None
) -> Network:
    """A copy trained without weight noise: that is how it flies, and a step takes half as long."""
    means = {name: values for name, values in network.arrays().items() if not name.endswith("log_variance")}
    plain, fitted = restore(STUDENT, means), copy.deepcopy(network)
    fit(plain, lessons, schedule, progress)
    fitted.load_state_dict(plain.state_dict(), strict=False)
    return fitted


def student_widths(inputs: int, outputs: int, keep: int) -> tuple[int, ...]:
    """The widest hidden layers within `keep` weights: two, unless they would pinch the classes."""

    def widest(shares: tuple[float, ...]) -> tuple[int, ...]:
        def widths(first: int) -> tuple[int, ...]:
            return tuple(max(1, round(first * share)) for share in shares)

        def cost(first: int) -> int:
            return sum(before * after for before, after in pairwise((inputs, *widths(first), outputs)))

        return widths(bisect_right(range(1, _WIDEST_STUDENT + 1), keep, key=cost))

    deep = widest((1, 2 / 3))
    return deep if deep[-1] >= min(2 * outputs, 32) else widest((1,))


def _schedule(problem: Problem, lessons: Examples, share: float) -> Schedule:
    recipe = problem.recipe.distillation
    settings = recipe.model_dump(include={"learning_rate", "mixup"})
    return problem.schedule(recipe.steps * share, lessons, **settings)
