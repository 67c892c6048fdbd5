"""Torch modules that compose: any prior with any estimator, in any network."""

from orbayes.ground.bayes.modules.layers import GaussianLinear, PointLinear
from orbayes.ground.bayes.modules.likelihoods import Categorical, Heteroskedastic, Homoskedastic
from orbayes.ground.bayes.modules.moments import Moments, through_relu
from orbayes.ground.bayes.modules.priors import (
    EmpiricalBayesPrior,
    GaussianPrior,
    InverseGammaPrior,
    LogUniformPrior,
    Prior,
    RelevancePrior,
    ScaleMixturePrior,
)
from orbayes.ground.bayes.modules.stabilising import StabilisingPrior

__all__ = [
    "Categorical",
    "EmpiricalBayesPrior",
    "GaussianLinear",
    "GaussianPrior",
    "Heteroskedastic",
    "Homoskedastic",
    "InverseGammaPrior",
    "LogUniformPrior",
    "Moments",
    "PointLinear",
    "Prior",
    "RelevancePrior",
    "ScaleMixturePrior",
    "StabilisingPrior",
    "through_relu",
]
