#include "samples.h"

#include "../format/reference.h"
#include "../storage.h"
#include "arithmetic.h"

size_t orb_sample_bytes(orb_sample sample) {
    static const uint8_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 8};
    return (size_t)sample < sizeof sizes ? sizes[sample] : 0;
}

static inline float read_as(orb_sample type, bool big_endian, const uint8_t *sample) {
    union {
        uint8_t u8[8];
        int8_t i8;
        uint16_t u16;
        int16_t i16;
        uint32_t u32;
        int32_t i32;
        float f32;
        double f64;
    } as;
    size_t size = orb_sample_bytes(type);
    as.f64 = 0;
    if (!big_endian) memcpy(as.u8, sample, size);
    for (size_t i = 0; big_endian && i < size; i++) as.u8[i] = sample[size - 1 - i];
    switch (type) {
    case ORB_U8: return as.u8[0];
    case ORB_I8: return as.i8;
    case ORB_U16: return as.u16;
    case ORB_I16: return as.i16;
    case ORB_U32: return (float)as.u32;
    case ORB_I32: return (float)as.i32;
    case ORB_F32: return as.f32;
    case ORB_F64: break;
    }
    /* Converting a double beyond float's range is undefined. Such a pixel is treated as not finite. */
    return as.f64 >= -FLT_MAX && as.f64 <= FLT_MAX ? (float)as.f64 : not_a_number();
}

/* The usual types are named, so that the compiler reduces each to one load. */
float orb_sample_value(const orb_encoding *encoding, const uint8_t *sample) {
    if (encoding->big_endian) return read_as(encoding->sample, true, sample);
    if (encoding->sample == ORB_U16) return read_as(ORB_U16, false, sample);
    if (encoding->sample == ORB_I16) return read_as(ORB_I16, false, sample);
    if (encoding->sample == ORB_F32) return read_as(ORB_F32, false, sample);
    return read_as(encoding->sample, false, sample);
}

orb_encoding orb_encoding_for(const orb_sensor *sensor, const orb_correction *correction,
                              orb_encoding encoding) {
    bool borrows = sensor->has_nodata && !(correction && correction->findings.converted);
    if (!encoding.has_nodata) encoding.nodata = borrows ? sensor->nodata : not_a_number();
    encoding.has_nodata = true;
    return encoding;
}

float orb_data_value(const orb_encoding *encoding, const uint8_t *sample) {
    float value = orb_sample_value(encoding, sample);
    return within(value, -FLT_MAX, FLT_MAX) && value != encoding->nodata ? value : not_a_number();
}

void orb_data_run(const orb_encoding *encoding, const uint8_t *first, size_t stride, size_t count,
                  float *out) {
    orb_sample type = encoding->sample;
    if (count < RUN || encoding->big_endian || (type != ORB_U16 && type != ORB_I16 && type != ORB_F32)) {
        EACH_PIXEL(x) out[x] = x < count ? orb_data_value(encoding, first + x * stride) : not_a_number();
        return;
    }
    orb_run values;
    if (type == ORB_F32) {
        gather(sizeof *values, first, stride, RUN, RUN, values);
    } else {
        uint16_t words[RUN];
        int32_t sign = type == ORB_I16 ? 0x8000 : 0;
        gather(sizeof *words, first, stride, RUN, RUN, words);
        EACH_PIXEL(x) values[x] = (float)((words[x] ^ sign) - sign);
    }
    float nodata = encoding->nodata, none = not_a_number();
    /* Only a finite value less itself is 0. */
    EACH_PIXEL(x) out[x] = ((values[x] - values[x] == 0) & (values[x] != nodata)) ? values[x] : none;
}

bool orb_correction_is_valid(const orb_correction *correction, uint32_t bands, uint32_t first_column,
                             uint32_t columns) {
    bool valid = within(correction->findings.trust, 0, 1) && within(correction->other_odds, 0, 0.999f);
    for (const orb_band_correction *band = correction->bands; band < correction->bands + bands; band++) {
        for (size_t tap = 0; tap < ORB_TAPS; tap++)
            valid &=
                band->sources[tap] < correction->capture_bands && within(band->weights[tap], -1e30f, 1e30f);
        valid &= within(band->bias, -1e30f, 1e30f) && within(band->offset, -1e30f, 1e30f) &&
                 within(band->gain, 1e-6f, 1e6f) &&
                 (correction->other_odds == 0 || within(band->other_gain, 0.1f, 10));
    }
    if (!correction->findings.destriped) return valid;
    return valid && correction->stripes && first_column >= correction->first_column &&
           (uint64_t)first_column + columns <= (uint64_t)correction->first_column + correction->columns;
}

void orb_mix_band(const orb_band_correction *mix, const orb_encoding *encoding, orb_pixels pixels,
                  uint32_t count, float *out) {
    for (size_t done = 0; done < count; done += RUN) {
        const uint8_t *first = pixels.first + done * pixels.pixel_stride;
        orb_run mixed, source;
        EACH_PIXEL(x) mixed[x] = mix->bias;
        for (size_t tap = 0; tap < ORB_TAPS; tap++) {
            if (mix->weights[tap] == 0) continue;
            orb_data_run(encoding, first + mix->sources[tap] * pixels.band_stride, pixels.pixel_stride,
                         smaller((uint32_t)(count - done), RUN), source);
            add_scaled(mixed, mix->weights[tap], source);
        }
        memcpy(out + done, mixed, sizeof mixed);
    }
}

orb_status orb_correct(const orb_sensor *sensor, const orb_correction *correction, const orb_capture *capture,
                       float *out) {
    enum { SPAN = 4 * RUN };
    orb_status status = orb_check_layout(capture);
    if (status != ORB_OK) return status;
    if (capture->bands != correction->capture_bands) return ORB_WRONG_BANDS;
    if (!capture->storage.memory ||
        !orb_correction_is_valid(correction, sensor->count, capture->first_column, capture->width))
        return ORB_BAD_OPTIONS;
    orb_encoding encoding = orb_encoding_for(sensor, correction, capture->encoding);
    orb_reference reference = {0};
    if (correction->findings.destriped &&
        !(orb_read_reference(&reference, sensor->reference, sensor->count) && reference.factors))
        return ORB_BAD_OPTIONS;
    for (uint32_t row = 0; row < capture->height; row++) {
        for (uint32_t column = 0; column < capture->width; column += SPAN) {
            uint32_t count = smaller(capture->width - column, SPAN);
            orb_pixels pixels = orb_fetch_pixels(capture, row, column, count, NULL);
            for (uint32_t band = 0; band < sensor->count; band++) {
                const orb_band_correction *mix = correction->bands + band;
                float values[SPAN];
                orb_mix_band(mix, &encoding, pixels, count, values);
                for (size_t x = 0; x < count; x++) values[x] = values[x] * mix->gain + mix->offset;
                for (size_t x = 0; reference.factors && reference.band[band].scale != 0 && x < count; x++) {
                    float centre = reference.band[band].zero - reference.band[band].floor;
                    float stripe = stripes_at(correction, band, capture->first_column + column)[x];
                    values[x] = centre + (values[x] - centre) * f_exp2(stripe / STRIPES_AN_OCTAVE);
                }
                for (size_t x = 0; x < count; x++) out[x * sensor->count + band] = values[x];
            }
            out += (size_t)count * sensor->count;
        }
    }
    return ORB_OK;
}
