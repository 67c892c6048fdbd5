/* The NEON kernel set, for AArch64 and for ARMv7 built with -mfpu=neon. */
#include "kernels.h"

#if defined(__ARM_NEON) && defined(__GNUC__)
#include <arm_neon.h>

#define SET_NAME "neon"
#define KERNEL static
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define UNROLL_TWICE _Pragma("GCC unroll 2")
#ifdef __aarch64__
#define KEEP_WALKING(pointer) (void)(pointer)
#else /* ARMv7's vector loads take no offset, but can move their pointer on */
#define KEEP_WALKING(pointer) __asm__("" : "+r"(pointer))
#endif

enum { LANES = 4 };
typedef float32x4_t floats;
typedef int32x4_t ints;
typedef uint16x8_t shorts;

INLINE floats f_all(float value) { return vdupq_n_f32(value); }
INLINE floats f_load(const float *from) { return vld1q_f32(from); }
INLINE void f_store(float *to, floats value) { vst1q_f32(to, value); }
INLINE floats f_add(floats a, floats b) { return vaddq_f32(a, b); }
INLINE floats f_sub(floats a, floats b) { return vsubq_f32(a, b); }
INLINE floats f_mul(floats a, floats b) { return vmulq_f32(a, b); }
INLINE floats f_mul_add(floats a, floats b, floats c) { return vmlaq_f32(c, a, b); } /* not fused */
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
INLINE ints i_gap_i16(const int16_t *a, const int16_t *b) { return vsubl_s16(vld1_s16(a), vld1_s16(b)); }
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

INLINE void f_store_i16(int16_t *to, floats first, floats second) {
    int16x8_t low = vreinterpretq_s16_f32(f_add(first, f_all(ROUNDER)));
    vst1q_s16(to, vuzpq_s16(low, vreinterpretq_s16_f32(f_add(second, f_all(ROUNDER)))).val[0]);
}

INLINE shorts s_mul(shorts a, shorts b) { return (shorts)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b); }
INLINE void s_middle_bits(ints first, ints second, shorts *out) {
    *out = vuzpq_u16((shorts)vshrq_n_s32(first, 11), (shorts)vshrq_n_s32(second, 11)).val[0];
}

/* The sum of four vectors, each a lane further on in two that lie end to end. */
#define HAS_FOUR_SHIFTS
INLINE ints four_shifts(ints first, ints second) {
    return i_add(i_add(first, vextq_s32(first, second, 1)),
                 i_add(vextq_s32(first, second, 2), vextq_s32(first, second, 3)));
}

#include "neon_layers.h"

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
