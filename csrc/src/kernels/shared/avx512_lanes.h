/* The vocabulary of both AVX-512 sets. Before this, define FEATURES as the compiler names them. */
#ifdef ORB_EMULATE_AVX512 /* so that processors without it can test these sets */
#include "emulated_avx512.h"
#define KERNEL static
#define HAS(feature) true
#define KEEP_IN_REGISTER(vector) (void)(vector)
#else
#include <immintrin.h>
#define KERNEL static __attribute__((target(FEATURES)))
#define HAS(feature) __builtin_cpu_supports(feature)
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#endif

#define X86(name) _mm512_##name

enum { LANES = 16 };
typedef __m512 floats;
typedef __m512i ints;
typedef __m256i half_ints;

#include "x86_lanes.h"

/* GCC would load again for each of the two unpacks that use this. */
INLINE ints load_shorts(const int16_t *from) {
    ints values = i_load((const void *)from);
    KEEP_IN_REGISTER(values);
    return values;
}
INLINE ints pack_in_order(ints a, ints b) {
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), _mm512_packs_epi32(a, b));
}
INLINE ints i_pick(ints mask, ints set, ints clear) {
    return _mm512_ternarylogic_epi32(mask, set, clear, 0xca);
}

INLINE void f_unzip(floats first, floats second, floats *even, floats *odd) {
    ints evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    *even = _mm512_permutex2var_ps(first, evens, second);
    *odd = _mm512_permutex2var_ps(first, i_add(evens, i_all(1)), second);
}

INLINE void store_in_order(int32_t *to, ints low, ints high) {
    ints order = _mm512_setr_epi32(0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23);
    i_store(to, _mm512_permutex2var_epi32(low, order, high));
    i_store(to + LANES, _mm512_permutex2var_epi32(low, i_add(order, i_all(8)), high));
}
