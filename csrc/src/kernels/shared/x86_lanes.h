/* The part of the vocabulary that is the same in AVX2 and AVX-512, as an intrinsic or as an operator. */
#define INLINE KERNEL inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define UNROLL_TWICE _Pragma("GCC unroll 2")
#define KEEP_WALKING(pointer) (void)(pointer)

/* The intrinsics' own type has 64-bit lanes. In memory, a vector needs no alignment. */
typedef int32_t signed32 __attribute__((vector_size(sizeof(ints))));
typedef ints stored_ints __attribute__((aligned(1), may_alias));
typedef half_ints stored_half __attribute__((aligned(1), may_alias));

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
INLINE floats f_from_bits(ints bits) { return (floats)bits; }
INLINE ints f_bits(floats value) { return (ints)value; }
INLINE ints i_all(int32_t value) { return X86(set1_epi32)(value); }
INLINE ints i_load(const int32_t *from) { return *(const stored_ints *)from; }
INLINE ints i_load_i16(const int16_t *from) { return X86(cvtepi16_epi32)(*(const stored_half *)from); }
INLINE ints i_load_u16(const uint16_t *from) { return X86(cvtepu16_epi32)(*(const stored_half *)from); }
INLINE void i_store(int32_t *to, ints value) { *(stored_ints *)to = value; }
INLINE ints i_and(ints a, ints b) { return a & b; }
INLINE ints i_clear(ints value, ints mask) { return value & ~mask; }
INLINE ints i_equal(ints a, ints b) { return (ints)((signed32)a == (signed32)b); }
INLINE ints i_greater(ints a, ints b) { return (ints)((signed32)a > (signed32)b); }
INLINE ints i_add(ints a, ints b) { return X86(add_epi32)(a, b); }
INLINE ints i_sub(ints a, ints b) { return X86(sub_epi32)(a, b); }
INLINE ints i_to_exponent(ints value) { return X86(slli_epi32)(value, 23); }
INLINE ints i_from_exponent(ints bits) { return X86(srai_epi32)(bits, 23); }

typedef uint16_t shorts __attribute__((vector_size(sizeof(ints))));
INLINE shorts s_mul(shorts a, shorts b) { return (shorts)X86(mulhrs_epi16)((ints)a, (ints)b); }
