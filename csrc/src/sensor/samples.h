/* Stored samples, in any type and layout, and the bands of a model that a correction makes of them. */
#ifndef ORB_SAMPLES_H
#define ORB_SAMPLES_H

#include "orbayes.h"

enum { STRIPES_AN_OCTAVE = 512 };

typedef struct {
    const uint8_t *first;
    size_t pixel_stride, band_stride;
} orb_pixels;

/* 0 for a type that does not exist. */
size_t orb_sample_bytes(orb_sample sample);

float orb_sample_value(const orb_encoding *encoding, const uint8_t *sample);

/* Bytes of buffer that orb_fetch_pixels needs. */
uint64_t orb_fetch_bytes(const orb_capture *capture, uint32_t count);

/* Makes `count` pixels of a row of a checked capture available. Their `first` is null on failure. */
orb_pixels orb_fetch_pixels(const orb_capture *capture, uint32_t row, uint32_t column, uint32_t count,
                            uint8_t *buffer);

/* The encoding with the no-data value that holds: its own, or else the sensor's unless units are converted.
 */
orb_encoding orb_encoding_for(const orb_sensor *sensor, const orb_correction *correction,
                              orb_encoding encoding);

/* The value, or NaN if it has no data. */
float orb_data_value(const orb_encoding *encoding, const uint8_t *sample);

/* The same for up to a run of 16 samples that lie `stride` bytes apart. The rest of the run is NaN. */
void orb_data_run(const orb_encoding *encoding, const uint8_t *first, size_t stride, size_t count,
                  float *out);

/* Whether the core can apply the correction to these columns of a scene. */
bool orb_correction_is_valid(const orb_correction *correction, uint32_t bands, uint32_t first_column,
                             uint32_t columns);

/* One band of the model for `count` pixels: mixed, but before its gain and offset. NaN where a source has no
 * data. `out` has room for whole runs. */
void orb_mix_band(const orb_band_correction *mix, const orb_encoding *encoding, orb_pixels pixels,
                  uint32_t count, float *out);

/* Multiplies the band's excess over `pivot` by `gain`. */
static inline void scale_about(orb_band_correction *mix, float pivot, float gain) {
    mix->gain *= gain;
    mix->offset = pivot + (mix->offset - pivot) * gain;
}

/* A band's stripes from `column` of the scene on. */
static inline const int8_t *stripes_at(const orb_correction *correction, size_t band, uint32_t column) {
    return correction->stripes + band * correction->columns + (column - correction->first_column);
}

#endif
