/* Completes a kernel set. Before this, define the vocabulary, SET_NAME, transpose and the three layers. */
#include "maths.h"

#include "beliefs.h"
#include "features.h"
#include "scores.h"

static const orb_kernels kernel_set = {
    .name = SET_NAME,
    .lanes = LANES,
    .transpose = transpose,
    .quantise = quantise,
    .destripe = destripe,
    .layer = {[LAYER_DENSE] = dense, [LAYER_SPARSE] = sparse, [LAYER_BLOCKS] = blocks},
    .softmax = softmax,
    .novelty = novelty,
    .blend = blend,
    .keep = keep,
    .slide = slide,
    .means = means,
    .fill = fill,
    .split = split,
    .triplet = triplet,
    .decide = decide,
};
