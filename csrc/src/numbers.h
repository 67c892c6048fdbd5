/* What the core asks of the processor's arithmetic, and the small sums that every part of it does. */
#ifndef ORB_NUMBERS_H
#define ORB_NUMBERS_H

#include <float.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The core reads little-endian formats in place."
#endif
#if FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16 || defined(__FAST_MATH__)
#error "The same bits everywhere need plain single-precision arithmetic."
#endif

/* Adding this leaves the nearest integer, ties to even, in a float's low bits. */
#define ROUNDER 12582912.0f

static inline uint32_t round_up(uint32_t value, uint32_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static inline uint32_t smaller(uint32_t a, uint32_t b) { return a < b ? a : b; }
static inline uint32_t larger(uint32_t a, uint32_t b) { return a > b ? a : b; }

/* False for NaN. */
static inline bool within(float value, float low, float high) { return value >= low && value <= high; }

static inline int32_t bits_of(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(int32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* From its bits, because processors disagree about the NaN that arithmetic gives. */
static inline float not_a_number(void) { return float_of(0x7fc00000); }

#endif
