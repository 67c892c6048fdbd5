/* The NEON kernel set, for AArch64 and for ARMv7 built with -mfpu=neon. */
#include "kernels.h"

#if defined(__ARM_NEON) && defined(__GNUC__)
#include <arm_neon.h>
#include <string.h>

#define SET_NAME "neon"
#define KERNEL static
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

enum { LANES = 4 };
typedef float32x4_t floats;
typedef int32x4_t ints;

INLINE floats f_all(float value) { return vdupq_n_f32(value); }
INLINE floats f_load(const float *from) { return vld1q_f32(from); }
INLINE void f_store(float *to, floats value) { vst1q_f32(to, value); }
INLINE floats f_add(floats a, floats b) { return vaddq_f32(a, b); }
INLINE floats f_sub(floats a, floats b) { return vsubq_f32(a, b); }
INLINE floats f_mul(floats a, floats b) { return vmulq_f32(a, b); }
INLINE floats f_min(floats a, floats b) { return vminq_f32(a, b); }
INLINE floats f_max(floats a, floats b) { return vmaxq_f32(a, b); }
INLINE floats f_convert(ints value) { return vcvtq_f32_s32(value); }
INLINE floats f_from_bits(ints bits) { return vreinterpretq_f32_s32(bits); }
INLINE ints f_bits(floats value) { return vreinterpretq_s32_f32(value); }
INLINE ints i_all(int32_t value) { return vdupq_n_s32(value); }
INLINE ints i_load(const int32_t *from) { return vld1q_s32(from); }
INLINE ints i_load_i16(const int16_t *from) { return vmovl_s16(vld1_s16(from)); }
INLINE ints i_load_u16(const uint16_t *from) { return vreinterpretq_s32_u32(vmovl_u16(vld1_u16(from))); }
INLINE void i_store(int32_t *to, ints value) { vst1q_s32(to, value); }
INLINE void i_store_i16(int16_t *to, ints value) { vst1_s16(to, vqmovn_s32(value)); }
INLINE ints i_add(ints a, ints b) { return vaddq_s32(a, b); }
INLINE ints i_sub(ints a, ints b) { return vsubq_s32(a, b); }
INLINE ints i_and(ints a, ints b) { return vandq_s32(a, b); }
INLINE ints i_clear(ints value, ints mask) { return vbicq_s32(value, mask); }
INLINE ints i_equal(ints a, ints b) { return vreinterpretq_s32_u32(vceqq_s32(a, b)); }
INLINE ints i_greater(ints a, ints b) { return vreinterpretq_s32_u32(vcgtq_s32(a, b)); }
INLINE ints i_pick(ints mask, ints set, ints clear) {
    return vbslq_s32(vreinterpretq_u32_s32(mask), set, clear);
}
INLINE ints i_to_exponent(ints value) { return vshlq_n_s32(value, 23); }
INLINE ints i_from_exponent(ints bits) { return vshrq_n_s32(bits, 23); }

INLINE void f_unzip(floats first, floats second, floats *even, floats *odd) {
    float32x4x2_t both = vuzpq_f32(first, second);
    *even = both.val[0];
    *odd = both.val[1];
}

/* Sums for eight pixels. */
typedef struct {
    ints low, high;
} pixel_sums;

INLINE pixel_sums start_sums(int32_t bias) { return (pixel_sums){i_all(bias), i_all(bias)}; }

/* A macro, because the lane must be a constant. */
#define ADD_WEIGHTED(sums, values, weights, lane)                                                            \
    ((pixel_sums){vmlal_lane_s16((sums).low, vget_low_s16(values), weights, lane),                           \
                  vmlal_lane_s16((sums).high, vget_high_s16(values), weights, lane)})

INLINE void finish_sums(const orb_layer *layer, size_t unit, pixel_sums sums, orb_layer_output out,
                        size_t x) {
    if (out.wide) {
        i_store(out.wide + unit * TILE + x, sums.low);
        i_store(out.wide + unit * TILE + x + LANES, sums.high);
        return;
    }
    ints shift = i_all(-layer->shift[unit]);
    int16x8_t values =
        vcombine_s16(vqmovn_s32(vshlq_s32(sums.low, shift)), vqmovn_s32(vshlq_s32(sums.high, shift)));
    vst1q_s16(out.narrow + unit * TILE + x, vmaxq_s16(values, vdupq_n_s16(layer->relu ? 0 : INT16_MIN)));
}

/* Four units by eight pixels fill half of ARMv7's registers. A short last block repeats a unit. */
static void dense(const orb_layer *shared_layer, const int16_t *in, orb_layer_output out, uint32_t count) {
    const orb_layer layer = *shared_layer; /* a copy, which stores cannot alias */
    size_t pitch = dense_pitch(&layer);
    for (size_t first = 0; first < layer.outputs; first += 4) {
        size_t units[4];
        UNROLL
        for (size_t i = 0; i < 4; i++) units[i] = first + i < layer.outputs ? first + i : first;
        for (size_t x = 0; x < count; x += 8) {
            pixel_sums sums[4];
            UNROLL
            for (size_t i = 0; i < 4; i++) sums[i] = start_sums(layer.bias[units[i]]);
            for (size_t source = 0; source < pitch; source += DENSE_BLOCK) {
                int16x8_t values[DENSE_BLOCK];
                UNROLL
                for (size_t j = 0; j < DENSE_BLOCK; j++) values[j] = vld1q_s16(in + (source + j) * TILE + x);
                UNROLL
                for (size_t i = 0; i < 4; i++) {
                    int16x4_t weights = vld1_s16(layer.weights + units[i] * pitch + source);
                    sums[i] = ADD_WEIGHTED(sums[i], values[0], weights, 0);
                    sums[i] = ADD_WEIGHTED(sums[i], values[1], weights, 1);
                    sums[i] = ADD_WEIGHTED(sums[i], values[2], weights, 2);
                    sums[i] = ADD_WEIGHTED(sums[i], values[3], weights, 3);
                }
            }
            UNROLL
            for (size_t i = 0; i < 4; i++) finish_sums(&layer, units[i], sums[i], out, x);
        }
    }
}

/* One load where four would each need an address. GCC 12 has no intrinsic for it on ARMv7. */
INLINE int16x8x4_t load_32(const int16_t *from) {
#if defined(__aarch64__) || defined(__clang__)
    return vld1q_s16_x4(from);
#else
    int16x8x4_t values;
    __asm__("vldmia %m1, %h0" : "=w"(values) : "Q"(*(const int16_t(*)[32])from));
    return values;
#endif
}

static void sparse(const orb_layer *shared_layer, const int16_t *in, orb_layer_output out, uint32_t count) {
    const orb_layer layer = *shared_layer;
    for (size_t x = 0; x < count; x += 32) {
        const int16_t *weight = layer.weights;
        const uint8_t *step = layer.steps;
        for (size_t unit = 0; unit < layer.outputs; unit++) {
            pixel_sums sums[4];
            UNROLL
            for (size_t v = 0; v < 4; v++) sums[v] = start_sums(layer.bias[unit]);
            const int16_t *source = in + x;
            for (const uint8_t *end = step + 2 * layer.pairs[unit]; step < end; step++, weight++) {
                source += (size_t)*step * TILE;
                int16x4_t weights = vld1_dup_s16(weight);
                int16x8x4_t values = load_32(source);
                UNROLL
                for (size_t v = 0; v < 4; v++) sums[v] = ADD_WEIGHTED(sums[v], values.val[v], weights, 0);
            }
            UNROLL
            for (size_t v = 0; v < 4; v++) finish_sums(&layer, unit, sums[v], out, x + 8 * v);
        }
    }
}

static void transpose(const uint8_t *samples, size_t pixel_stride, uint32_t count, uint16_t *out) {
    for (size_t x = 0; x < count; x += 8) {
        uint16x8_t rows[8];
        UNROLL
        for (size_t i = 0; i < 8; i++)
            rows[i] = vreinterpretq_u16_u8(vld1q_u8(samples + (x + i) * pixel_stride));
        /* Three perfect shuffles transpose eight rows. */
        UNROLL
        for (size_t round = 0; round < 3; round++) {
            uint16x8x2_t mixed[4];
            UNROLL
            for (size_t i = 0; i < 4; i++) mixed[i] = vzipq_u16(rows[i], rows[i + 4]);
            UNROLL
            for (size_t i = 0; i < 8; i++) rows[i] = mixed[i / 2].val[i % 2];
        }
        UNROLL
        for (size_t i = 0; i < 8; i++) vst1q_u16(out + i * TILE + x, rows[i]);
    }
}

#include "shared/set.h"

const orb_kernels *orb_neon_kernels(void) { return &kernel_set; }
#else
const orb_kernels *orb_neon_kernels(void) { return NULL; }
#endif
