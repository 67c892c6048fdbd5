/* A layer of a model image, as the kernels read it. See docs/formats/model-image.md. */
#ifndef ORB_LAYER_H
#define ORB_LAYER_H

#include "container.h"

enum {
    DENSE_BLOCK = 4,  /* dense rows are padded to a multiple of this many inputs */
    GROUP = 4,        /* outputs that share their inputs in a layer of blocks */
    JUMP_BYTES = 128, /* what one input adds to a jump */
};

typedef enum { LAYER_DENSE, LAYER_SPARSE, LAYER_BLOCKS, LAYER_KINDS } orb_layer_kind;

typedef struct {
    uint32_t inputs, outputs;
    orb_layer_kind kind;
    bool relu;
    const int32_t *bias;
    const uint8_t *shift;
    const int16_t *weights;
    const uint16_t *pairs; /* of entries: for each output if sparse, for each group if in blocks */
    const uint8_t *steps;  /* sparse: from one entry's input to the next's */
    const uint32_t *jumps; /* in blocks: the same in bytes of a tile, as ARMv7 can use them */
} orb_layer;

/* The weight of a group's `unit` in its `entry`. They lie as [pair][unit][2]. */
static inline int16_t block_weight(const int16_t *weights, size_t entry, size_t unit) {
    return weights[entry / 2 * 2 * GROUP + 2 * unit + entry % 2];
}

static inline uint32_t dense_pitch(const orb_layer *layer) { return round_up(layer->inputs, DENSE_BLOCK); }

/* What a layer takes: how many values, and the range that they cannot leave. */
typedef struct {
    uint32_t count;
    int32_t lowest, highest;
} orb_layer_input;

/* Checks the next section as a LAYR, and adds its weights that are not zero to the model's count. */
orb_status orb_read_layer(orb_model *model, orb_layer *layer, orb_reader *sections, orb_layer_input input);

#endif
