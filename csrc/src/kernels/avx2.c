/* The AVX2 kernel set. It is compiled for AVX2 whatever the build's flags, and offered at run time. */
#include "kernels.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#include <string.h>

#define SET_NAME "avx2"
#define KERNEL static __attribute__((target("avx2")))
#define X86(name) _mm256_##name

enum { LANES = 8 };
typedef __m256 floats;
typedef __m256i ints;

#include "shared/x86_lanes.h"

INLINE floats f_from_bits(ints bits) { return _mm256_castsi256_ps(bits); }
INLINE ints f_bits(floats value) { return _mm256_castps_si256(value); }
INLINE ints i_load(const int32_t *from) { return _mm256_loadu_si256((const void *)from); }
INLINE ints i_load_i16(const int16_t *from) {
    return _mm256_cvtepi16_epi32(_mm_loadu_si128((const void *)from));
}
INLINE ints i_load_u16(const uint16_t *from) {
    return _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from));
}
/* GCC folds a plain load into each of the two unpacks that use it, and loads then bound the layers. */
INLINE ints load_shorts(const int16_t *from) { return _mm256_lddqu_si256((const void *)from); }
INLINE void i_store(int32_t *to, ints value) { _mm256_storeu_si256((void *)to, value); }
INLINE ints i_and(ints a, ints b) { return _mm256_and_si256(a, b); }
INLINE ints i_clear(ints value, ints mask) { return _mm256_andnot_si256(mask, value); }
INLINE ints i_equal(ints a, ints b) { return _mm256_cmpeq_epi32(a, b); }
INLINE ints i_greater(ints a, ints b) { return _mm256_cmpgt_epi32(a, b); }
INLINE ints i_pick(ints mask, ints set, ints clear) { return _mm256_blendv_epi8(clear, set, mask); }

INLINE ints pack_in_order(ints a, ints b) { return _mm256_permute4x64_epi64(_mm256_packs_epi32(a, b), 0xd8); }

INLINE void f_unzip(floats first, floats second, floats *even, floats *odd) {
    *even = f_from_bits(_mm256_permute4x64_epi64(f_bits(_mm256_shuffle_ps(first, second, 0x88)), 0xd8));
    *odd = f_from_bits(_mm256_permute4x64_epi64(f_bits(_mm256_shuffle_ps(first, second, 0xdd)), 0xd8));
}

INLINE void store_in_order(int32_t *to, ints low, ints high) {
    i_store(to, _mm256_permute2x128_si256(low, high, 0x20));
    i_store(to + LANES, _mm256_permute2x128_si256(low, high, 0x31));
}

#include "shared/x86.h"

#include "shared/set.h"

const orb_kernels *orb_avx2_kernels(void) { return __builtin_cpu_supports("avx2") ? &kernel_set : NULL; }
#else
const orb_kernels *orb_avx2_kernels(void) { return NULL; }
#endif
