/* The portable kernel set. */
#include "kernels.h"
#include "scalar_lanes.h"

#define SET_NAME "scalar"

/* Pixels summed side by side; a fixed count lets compilers vectorise. */
enum { RUN = 16 };

static void transpose(const uint8_t *samples, size_t pixel_stride, uint32_t count, uint16_t *out) {
    for (size_t x = 0; x < count; x++)
        for (size_t band = 0; band < BAND_BLOCK; band++)
            memcpy(out + band * TILE + x, samples + x * pixel_stride + 2 * band, 2);
}

/* `steps` is null for a dense row. */
static inline void run_unit(const orb_layer *layer, size_t unit, const int16_t *weights, const uint8_t *steps,
                            size_t entries, const int16_t *in, orb_layer_output out, uint32_t count) {
    for (size_t x = 0; x < count; x += RUN) {
        int32_t sums[RUN];
        for (size_t i = 0; i < RUN; i++) sums[i] = layer->bias[unit];
        for (size_t entry = 0, source = 0; entry < entries; entry++) {
            source = steps ? source + steps[entry] : entry;
            for (size_t i = 0; i < RUN; i++) sums[i] += weights[entry] * in[source * TILE + x + i];
        }
        if (out.wide) {
            memcpy(out.wide + unit * TILE + x, sums, sizeof sums);
            continue;
        }
        int32_t lowest = layer->relu ? 0 : INT16_MIN;
        for (size_t i = 0; i < RUN; i++) {
            int32_t value = sums[i] >> layer->shift[unit];
            i_store_i16(out.narrow + unit * TILE + x + i, value > lowest ? value : lowest);
        }
    }
}

static void dense(const orb_layer *layer, const int16_t *in, orb_layer_output out, uint32_t count) {
    for (size_t unit = 0; unit < layer->outputs; unit++)
        run_unit(layer, unit, layer->weights + unit * dense_pitch(layer), NULL, layer->inputs, in, out,
                 count);
}

static void sparse(const orb_layer *layer, const int16_t *in, orb_layer_output out, uint32_t count) {
    for (size_t unit = 0, entry = 0; unit < layer->outputs; entry += 2u * layer->pairs[unit++])
        run_unit(layer, unit, layer->weights + entry, layer->steps + entry, 2u * layer->pairs[unit], in, out,
                 count);
}

#include "shared/set.h"

const orb_kernels *orb_scalar_kernels(void) { return &kernel_set; }
