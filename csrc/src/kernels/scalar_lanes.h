/* The vector vocabulary, one lane wide. Each instruction set defines these same names, and the kernels
 * in shared/ are written in them alone: every set does the same operations in the same order. */
#ifndef ORB_SCALAR_LANES_H
#define ORB_SCALAR_LANES_H

#include "../numbers.h"

#define INLINE static inline
#define KERNEL static
#define UNROLL
#define UNROLL_TWICE
#define KEEP_WALKING(pointer) (void)(pointer) /* stops a compiler from turning a pointer into an index */

enum { LANES = 1 };
typedef float floats;
typedef int32_t ints;
typedef uint16_t shorts; /* sums wrap, and C's own operators serve in every set */

INLINE floats f_all(float value) { return value; }
INLINE floats f_load(const float *from) { return *from; }
INLINE void f_store(float *to, floats value) { *to = value; }
INLINE floats f_add(floats a, floats b) { return a + b; }
INLINE floats f_sub(floats a, floats b) { return a - b; }
INLINE floats f_mul(floats a, floats b) { return a * b; }
INLINE floats f_mul_add(floats a, floats b, floats c) { return a * b + c; } /* rounded twice */
INLINE floats f_min(floats a, floats b) { return a < b ? a : b; }
INLINE floats f_max(floats a, floats b) { return a > b ? a : b; }
INLINE floats f_convert(ints value) { return (float)value; }
INLINE floats f_from_bits(ints bits) { return float_of(bits); }
INLINE ints f_bits(floats value) { return bits_of(value); }

/* The even and the odd lanes of two vectors laid end to end. */
INLINE void f_unzip(floats first, floats second, floats *even, floats *odd) {
    *even = first;
    *odd = second;
}

INLINE ints i_all(int32_t value) { return value; }
INLINE ints i_load(const int32_t *from) { return *from; }
INLINE ints i_load_i16(const int16_t *from) { return *from; }
INLINE ints i_load_u16(const uint16_t *from) { return *from; }
INLINE ints i_gap_i16(const int16_t *a, const int16_t *b) { return *a - *b; }
INLINE void i_store(int32_t *to, ints value) { *to = value; }
INLINE ints i_add(ints a, ints b) { return a + b; }
INLINE ints i_sub(ints a, ints b) { return a - b; }
INLINE ints i_and(ints a, ints b) { return a & b; }
INLINE ints i_clear(ints value, ints mask) { return value & ~mask; }
INLINE ints i_equal(ints a, ints b) { return -(a == b); }
INLINE ints i_greater(ints a, ints b) { return -(a > b); }
INLINE ints i_pick(ints mask, ints set, ints clear) { return mask ? set : clear; }
INLINE ints i_to_exponent(ints value) { return value * (1 << 23); }
INLINE ints i_from_exponent(ints bits) { return bits >> 23; }

/* Two vectors, end to end, to the nearest integers. Those must fit in 16 bits. */
INLINE void f_store_i16(int16_t *to, floats first, floats second) {
    to[0] = (int16_t)f_bits(first + ROUNDER);
    to[1] = (int16_t)f_bits(second + ROUNDER);
}

/* The product of two signed fractions of 2^15, rounded. */
INLINE shorts s_mul(shorts a, shorts b) { return (shorts)(((int16_t)a * (int16_t)b + (1 << 14)) >> 15); }

/* Bits 11 to 26 of two vectors, end to end. */
INLINE void s_middle_bits(ints first, ints second, shorts *out) {
    out[0] = (shorts)(first >> 11);
    out[1] = (shorts)(second >> 11);
}

#endif
