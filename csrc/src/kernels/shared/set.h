/* Completes a kernel set. Before this, define the vocabulary, SET_NAME, transpose, dense and sparse. */
#include "maths.h"

#include "beliefs.h"
#include "features.h"
#include "scores.h"

static const orb_kernels kernel_set = {
    .name = SET_NAME,
    .transpose = transpose,
    .quantise = quantise,
    .dense = dense,
    .sparse = sparse,
    .softmax = softmax,
    .novelty = novelty,
    .keep = keep,
    .slide = slide,
    .means = means,
    .split = split,
    .triplet = triplet,
    .decide = decide,
};
