#include "reference.h"

/* Bounded, so that no product of a few of them overflows. */
static const float *read_bounded(orb_reader *reader, uint32_t count, float low, float high) {
    const float *values = orb_read_array(reader, count, 4);
    for (uint32_t i = 0; values && i < count; i++) reader->failed |= !within(values[i], low, high);
    return values;
}

static bool is_sound(const orb_reference_band *band, uint32_t bins) {
    return band->scale == 0 || (within(band->zero, -1e20f, 1e20f) && within(band->floor, 1e-20f, 1e20f) &&
                                within(band->mean, -50, 50) && within(band->scale, 1e-3f, 1e3f) &&
                                within(band->weight, 0, 1e3f) && band->bin < bins);
}

bool orb_read_reference(orb_reference *reference, orb_bytes bytes, uint32_t bands) {
    orb_reader in = {bytes.data, bytes.size, false};
    *reference = (orb_reference){.bands = bands};
    if (orb_read_unsigned(&in, 1) != 0) return true;
    uint32_t factors = reference->factors = orb_read_unsigned(&in, 1);
    uint32_t bins = reference->bins = orb_read_unsigned(&in, 1);
    uint32_t units = reference->gate_units = orb_read_unsigned(&in, 1);
    if (factors < 1 || factors > MOST_FACTORS || bins < 1 || bins > MOST_BINS || units > MOST_GATE_UNITS)
        return false;
    const float *settings = read_bounded(&in, sizeof reference->settings / sizeof(float), 0, 1e9f);
    reference->band = orb_read_array(&in, bands, sizeof *reference->band);
    reference->loadings = orb_read_array(&in, bands * factors, 2);
    reference->variances = read_bounded(&in, factors, 0, 1e12f);
    reference->ground = read_bounded(&in, pair(factors, 0), -1e12f, 1e12f);
    reference->unforeseen = read_bounded(&in, pair(factors, 0), -1e12f, 1e12f);
    reference->gate = read_bounded(&in, units * (bins + 2) + 1, -1e9f, 1e9f);
    if (!read_exactly(&in)) return false;
    memcpy(&reference->settings, settings, sizeof reference->settings);
    bool sound = reference->settings.same_mix < 1;
    for (uint32_t i = 0; i < bands; i++) sound &= is_sound(reference->band + i, bins);
    return sound;
}
