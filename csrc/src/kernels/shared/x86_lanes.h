/* The part of the vocabulary whose intrinsics have the same names in AVX2 and AVX-512. */
#define INLINE KERNEL inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define UNROLL_TWICE _Pragma("GCC unroll 2")
#define KEEP_WALKING(pointer) (void)(pointer)

INLINE floats f_all(float value) { return X86(set1_ps)(value); }
INLINE floats f_load(const float *from) { return X86(loadu_ps)(from); }
INLINE void f_store(float *to, floats value) { X86(storeu_ps)(to, value); }
INLINE floats f_add(floats a, floats b) { return X86(add_ps)(a, b); }
INLINE floats f_sub(floats a, floats b) { return X86(sub_ps)(a, b); }
INLINE floats f_mul(floats a, floats b) { return X86(mul_ps)(a, b); }
INLINE floats f_mul_add(floats a, floats b, floats c) { return f_add(f_mul(a, b), c); }
INLINE floats f_min(floats a, floats b) { return X86(min_ps)(a, b); }
INLINE floats f_max(floats a, floats b) { return X86(max_ps)(a, b); }
INLINE floats f_convert(ints value) { return X86(cvtepi32_ps)(value); }
INLINE ints i_all(int32_t value) { return X86(set1_epi32)(value); }
INLINE ints i_add(ints a, ints b) { return X86(add_epi32)(a, b); }
INLINE ints i_sub(ints a, ints b) { return X86(sub_epi32)(a, b); }
INLINE ints i_to_exponent(ints value) { return X86(slli_epi32)(value, 23); }
INLINE ints i_from_exponent(ints bits) { return X86(srai_epi32)(bits, 23); }

typedef uint16_t shorts __attribute__((vector_size(sizeof(ints))));
INLINE shorts s_mul(shorts a, shorts b) { return (shorts)X86(mulhrs_epi16)((ints)a, (ints)b); }
