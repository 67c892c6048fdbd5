/* The parts of a checked model that only the core sees. */
#ifndef ORB_MODEL_H
#define ORB_MODEL_H

#include "layer.h"

/* A model that takes logarithms has the input OCTAVE * log2(level) - DEEPEST_INPUT, for a level from 1 to
 * 2^15. That leaves room for a stripe. */
enum { OCTAVE = 4096, DEEPEST_INPUT = 15 * OCTAVE / 2 };

enum { SCREEN_LAYERS = 3 };

typedef struct {
    orb_layer whitening; /* no outputs: the model scores no novelty */
    orb_layer distances; /* from version 3, which lists no centres */
    uint32_t centre_count;
    const int16_t *centres;
    float step, distance_weight, doubt_weight, doubt_floor, bias, threshold;
} orb_novelty_head;

typedef struct {
    float input_limit;
    bool takes_logarithms;
    const float *band_centres, *band_scales, *feature_steps, *logit_scales;
    uint32_t reach; /* the largest radius of its context */
    uint32_t layer_count;
    orb_layer layers[ORB_MAX_LAYERS];
    orb_novelty_head novelty;
    orb_layer screen[SCREEN_LAYERS]; /* no outputs: the model has none */
    uint32_t test_seed, test_hash;
} orb_model_parts;

_Static_assert(sizeof(orb_model_parts) <= sizeof((orb_model *)0)->opaque,
               "the parts have outgrown orb_model");

static inline const orb_model_parts *parts_of(const orb_model *model) { return (const void *)model->opaque; }

#endif
