/* From stored samples to a tile of network inputs. */
#include "../sensor/arithmetic.h"
#include "pipeline.h"

enum { FEWEST_FILL_BANDS = 3 }; /* in fewer, equal values are common */

/* Gathers `bands` bands into [band][TILE], and returns the type that they have there. */
static orb_sample stage(const orb_kernels *kernels, const orb_encoding *encoding, orb_pixels pixels,
                        uint32_t bands, uint32_t count, void *staging) {
    orb_sample sample = encoding->sample;
    size_t size = orb_sample_bytes(sample), stride = pixels.pixel_stride, transposed = 0;
    if (size == 2 && pixels.band_stride == 2 && bands == BAND_BLOCK) {
        transposed = count / 8 * 8;
        kernels->transpose(pixels.first, stride, (uint32_t)transposed, staging);
        if (transposed == count && !encoding->big_endian) return sample;
    }
    for (size_t band = 0; band < bands; band++) {
        const uint8_t *from = pixels.first + band * pixels.band_stride;
        uint16_t *words = (uint16_t *)staging + band * TILE;
        float *values = (float *)staging + band * TILE;
        if (size == 1) {
            uint16_t sign = sample == ORB_I8 ? 0x80 : 0;
            for (size_t x = 0; x < count; x++) words[x] = (uint16_t)((from[x * stride] ^ sign) - sign);
        } else if (size == 2) {
            gather(2, from + transposed * stride, stride, count - transposed, TILE, words + transposed);
            for (size_t x = 0; encoding->big_endian && x < TILE; x++)
                words[x] = (uint16_t)(words[x] << 8 | words[x] >> 8);
        } else if (sample == ORB_F32 && !encoding->big_endian) {
            gather(4, from, stride, count, TILE, values);
        } else {
            for (size_t x = 0; x < count; x++) values[x] = orb_sample_value(encoding, from + x * stride);
        }
    }
    return size == 1 ? ORB_I16 : size == 2 ? sample : ORB_F32;
}

/* Whether the kernels can read the samples where they lie. */
static bool is_staged_already(const orb_encoding *encoding, orb_pixels pixels) {
    size_t size = orb_sample_bytes(encoding->sample);
    return (size == 2 || encoding->sample == ORB_F32) && !encoding->big_endian &&
           pixels.pixel_stride == size && (((uintptr_t)pixels.first | pixels.band_stride) & (size - 1)) == 0;
}

/* The kernels turn -0 and denormals into 0 before they compare bits, and never produce a NaN. */
static int32_t nodata_bits(const orb_encoding *encoding) {
    if (encoding->nodata != encoding->nodata) return NO_SUCH_VALUE;
    return bits_of(encoding->nodata) & 0x7f800000 ? bits_of(encoding->nodata) : 0;
}

void orb_loader_lay_out(orb_band_loader *loader, const orb_kernels *kernels, const orb_model *model,
                        orb_arena *arena) {
    *loader = (orb_band_loader){.kernels = kernels, .model = model};
    loader->staging = arena_take(arena, BAND_BLOCK * TILE, sizeof(float));
    loader->centres = arena_take(arena, model->bands, sizeof(float));
    loader->scales = arena_take(arena, model->bands, sizeof(float));
}

/* As the model image bounds them, so that arithmetic meets no infinity and no denormal. */
static bool is_tame(float value) { return within(value, 1e-30f, 1e30f) || within(-value, 1e-30f, 1e30f); }

/* Folds a straight band's correction into its centre and scale. False if it must be mixed. */
static bool fold(const orb_correction *correction, size_t band, float *centre, float *scale) {
    const orb_band_correction *mix = correction->bands + band;
    bool is_straight = mix->sources[0] == band;
    for (size_t tap = 1; tap < ORB_TAPS; tap++) is_straight &= mix->weights[tap] == 0;
    float gain = mix->weights[0] * mix->gain;
    if (!is_straight || !is_tame(gain)) return false;
    *centre = (*centre - (mix->bias * mix->gain + mix->offset)) / gain;
    *scale *= gain;
    return is_tame(*scale) && (*centre == 0 || is_tame(*centre));
}

void orb_loader_start(orb_band_loader *loader, const orb_encoding *encoding,
                      const orb_correction *correction) {
    const orb_model *model = loader->model;
    loader->correction = correction;
    loader->encoding = orb_encoding_for(&model->sensor, correction, *encoding);
    for (size_t band = 0; band < model->bands; band++) {
        float centre = parts_of(model)->band_centres[band], scale = parts_of(model)->band_scales[band];
        if (scale == 0) continue;
        if (correction && !fold(correction, band, &centre, &scale)) {
            loader->mixes = true;
            continue;
        }
        loader->centres[band] = centre;
        loader->scales[band] = scale;
        loader->straight_bands = correction ? smaller(model->bands, correction->capture_bands) : model->bands;
    }
}

static void load_straight(const orb_band_loader *loader, orb_pixels pixels, uint32_t count, int16_t *out,
                          int32_t *valid) {
    const orb_encoding *encoding = &loader->encoding;
    uint32_t bands = loader->straight_bands;
    bool in_place = count == TILE && is_staged_already(encoding, pixels);
    bool is_by_pixel = pixels.band_stride < pixels.pixel_stride && pixels.band_stride <= sizeof(double);
    orb_band_block block = {.sample = encoding->sample,
                            .pitch = in_place ? pixels.band_stride / pixels.pixel_stride : TILE,
                            .bands = in_place ? bands : smaller(bands, BAND_BLOCK),
                            .limit = parts_of(loader->model)->input_limit,
                            .takes_logarithms = parts_of(loader->model)->takes_logarithms,
                            .nodata_bits = nodata_bits(encoding)};
    for (uint32_t next = 0; next < bands; next += block.bands) {
        /* The last block overlaps the one before it, so that it is whole too. */
        size_t band = smaller(next, bands - block.bands);
        orb_pixels part = {pixels.first + band * pixels.band_stride, pixels.pixel_stride, pixels.band_stride};
        /* No hardware prefetcher follows this order, so each block asks for its share of the next tile. */
        for (size_t line = 0; is_by_pixel && line < BAND_BLOCK * pixels.band_stride; line++)
            PREFETCH((uintptr_t)pixels.first +
                     TILE * (pixels.pixel_stride + next * pixels.band_stride + line));
        if (!in_place)
            block.sample = stage(loader->kernels, encoding, part, block.bands, count, loader->staging);
        block.samples = in_place ? (const void *)part.first : loader->staging;
        block.centres = loader->centres + band;
        block.scales = loader->scales + band;
        loader->kernels->quantise(&block, round_up(count, WIDEST_LANES), out + band * TILE, valid);
    }
    memset(out + bands * TILE, 0, (loader->model->bands - bands) * TILE * sizeof *out);
}

/* Fill that nobody declared has one value, such as 0, -9999 or 65535, in every band. */
static void clear_fill(const orb_band_loader *loader, orb_pixels pixels, uint32_t count, int32_t *valid) {
    uint32_t bands = loader->correction ? loader->correction->capture_bands : loader->model->bands;
    for (uint32_t first = 0; bands >= FEWEST_FILL_BANDS && first < count; first += RUN) {
        const uint8_t *samples = pixels.first + first * pixels.pixel_stride;
        orb_run values, others;
        int32_t is_fill[RUN], any = 0;
        orb_data_run(&loader->encoding, samples, pixels.pixel_stride, smaller(count - first, RUN), values);
        EACH_PIXEL(x) any |= is_fill[x] = (values[x] <= 0) | (values[x] >= 65535);
        for (uint32_t band = 1; any && band < bands; band++) {
            orb_data_run(&loader->encoding, samples + band * pixels.band_stride, pixels.pixel_stride,
                         smaller(count - first, RUN), others);
            any = 0;
            EACH_PIXEL(x) any |= is_fill[x] &= others[x] == values[x];
        }
        if (any) EACH_PIXEL(x) valid[first + x] &= is_fill[x] - 1;
    }
}

void orb_load_tile(const orb_band_loader *loader, orb_pixels pixels, uint32_t column, uint32_t count,
                   int16_t *out, int32_t *valid) {
    const orb_model_parts *parts = parts_of(loader->model);
    uint32_t lanes = round_up(count, WIDEST_LANES);
    for (uint32_t x = 0; x < lanes; x++) valid[x] = -(int32_t)(x < count);
    if (loader->model->sensor.reference.size) clear_fill(loader, pixels, count, valid);
    load_straight(loader, pixels, count, out, valid);
    for (uint32_t band = 0; loader->mixes && band < loader->model->bands; band++) {
        if (loader->scales[band] != 0 || parts->band_scales[band] == 0) continue;
        const orb_band_correction *mix = loader->correction->bands + band;
        float centre = (parts->band_centres[band] - mix->offset) / mix->gain;
        float scale = parts->band_scales[band] * mix->gain;
        orb_mix_band(mix, &loader->encoding, pixels, count, loader->staging);
        orb_band_block block = {
            loader->staging,         TILE,         ORB_F32, 1, &centre, &scale, parts->input_limit,
            parts->takes_logarithms, NO_SUCH_VALUE};
        loader->kernels->quantise(&block, lanes, out + band * TILE, valid);
    }
    if (parts->takes_logarithms && loader->correction && loader->correction->findings.destriped)
        loader->kernels->destripe(stripes_at(loader->correction, 0, column), loader->correction->columns,
                                  loader->model->bands, count, out);
}
