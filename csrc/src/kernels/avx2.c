/* The AVX2 kernel set. It is compiled for AVX2 whatever the build's flags, and offered at run time. */
#include "kernels.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>

#define SET_NAME "avx2"
#define KERNEL static __attribute__((target("avx2")))
#define X86(name) _mm256_##name

enum { LANES = 8 };
typedef __m256 floats;
typedef __m256i ints;
typedef __m128i half_ints;

#include "shared/x86_lanes.h"

/* GCC folds a plain load into each of the two unpacks that use it, and loads then bound the layers. */
INLINE ints load_shorts(const int16_t *from) { return _mm256_lddqu_si256((const void *)from); }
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
