/* The layer parser. The kernels trust whatever passes here. */
#include "layer.h"

static uint32_t entries_of(const orb_layer *layer, uint32_t unit) {
    if (layer->kind == LAYER_DENSE) return dense_pitch(layer);
    return 2u * layer->pairs[layer->kind == LAYER_BLOCKS ? unit / GROUP : unit];
}

/* `first` is the unit's first entry. */
static orb_status check_unit(const orb_layer *layer, uint32_t unit, uint32_t first, orb_layer_input input,
                             uint32_t *weight_count) {
    if (layer->shift[unit] > 31) return ORB_MALFORMED;
    int64_t lowest = layer->bias[unit], highest = lowest;
    for (uint32_t entry = first, source = 0; entry < first + entries_of(layer, unit); entry++) {
        int64_t weight = layer->kind == LAYER_BLOCKS ? block_weight(layer->weights, entry, unit % GROUP)
                                                     : layer->weights[entry];
        if (layer->kind == LAYER_DENSE) source = entry - first;
        else if (layer->kind == LAYER_SPARSE) source += layer->steps[entry];
        else if (layer->jumps[entry] % JUMP_BYTES == 0) source += layer->jumps[entry] / JUMP_BYTES;
        else return ORB_MALFORMED;
        if (source >= layer->inputs && (layer->kind != LAYER_DENSE || weight != 0)) return ORB_MALFORMED;
        lowest += weight * (weight > 0 ? input.lowest : input.highest);
        highest += weight * (weight > 0 ? input.highest : input.lowest);
        *weight_count += weight != 0;
    }
    /* Zero is a possible input, so every partial sum lies between these two as well. */
    return lowest < INT32_MIN || highest > INT32_MAX ? ORB_COULD_OVERFLOW : ORB_OK;
}

static orb_status check_weights(const orb_layer *layer, uint32_t entries, orb_layer_input input,
                                uint32_t *weight_count) {
    uint32_t entry = 0;
    for (uint32_t unit = 0; unit < layer->outputs; unit++) {
        if (entries_of(layer, unit) > entries - entry) return ORB_MALFORMED;
        orb_status status = check_unit(layer, unit, entry, input, weight_count);
        if (status != ORB_OK) return status;
        if (layer->kind != LAYER_BLOCKS || (unit + 1) % GROUP == 0 || unit + 1 == layer->outputs)
            entry += entries_of(layer, unit);
    }
    return entry == entries ? ORB_OK : ORB_MALFORMED;
}

orb_status orb_read_layer(orb_model *model, orb_layer *layer, orb_reader *sections, orb_layer_input input) {
    orb_reader section = orb_read_section(sections, "LAYR");
    layer->inputs = orb_read_unsigned(&section, 2);
    layer->outputs = orb_read_unsigned(&section, 2);
    uint32_t kind = orb_read_unsigned(&section, 2);
    if (kind >= LAYER_KINDS) return ORB_MALFORMED;
    layer->kind = (orb_layer_kind)kind;
    layer->relu = orb_read_unsigned(&section, 2) != 0;
    uint32_t entries = orb_read_unsigned(&section, 4);
    layer->bias = orb_read_array(&section, layer->outputs, 4);
    layer->shift = orb_read_array(&section, layer->outputs, 1);
    if (kind == LAYER_SPARSE) {
        layer->pairs = orb_read_array(&section, layer->outputs, 2);
        layer->steps = orb_read_array(&section, entries, 1);
    } else if (kind == LAYER_BLOCKS) {
        layer->pairs = orb_read_array(&section, round_up(layer->outputs, GROUP) / GROUP, 2);
        layer->jumps = orb_read_array(&section, entries, 4);
    }
    layer->weights = orb_read_array(&section, entries, kind == LAYER_BLOCKS ? 2 * GROUP : 2);
    bool fits = layer->inputs == input.count && layer->inputs <= ORB_MAX_UNITS && layer->outputs >= 1 &&
                layer->outputs <= ORB_MAX_UNITS;
    if (!read_exactly(&section) || !fits) return ORB_MALFORMED;
    return check_weights(layer, entries, input, &model->weight_count);
}
