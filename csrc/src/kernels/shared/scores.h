/* Kernels that turn the network's outputs into probabilities, novelty and labels. */

/* No class falls below 2^-30 of the top one, which keeps later products clear of denormals. */
#define LOWEST_LOG2 (-30.0f)

INLINE void normalise(float *values, size_t pitch, uint32_t classes, floats share) {
    for (size_t k = classes; k > 0; k--) f_store_on(&values, pitch, f_mul(f_load(values), share));
}

KERNEL void softmax(const int32_t *logits, const float *scales, uint32_t classes, uint32_t count, float *out,
                    size_t pitch) {
    for (size_t x = 0; x < count; x += LANES) {
        floats top = f_all(-1e37f), sum = f_all(0);
        for (size_t k = 0; k < classes; k++) {
            floats logit = f_mul(f_convert(i_load(logits + k * TILE + x)), f_all(scales[k]));
            f_store(out + k * pitch + x, logit);
            top = f_max(top, logit);
        }
        for (size_t k = 0; k < classes; k++) {
            floats weight = f_exp2(f_max(f_sub(f_load(out + k * pitch + x), top), f_all(LOWEST_LOG2)));
            f_store(out + k * pitch + x, weight);
            sum = f_add(sum, weight);
        }
        normalise(out + x, pitch, classes, f_reciprocal(sum));
    }
}

/* The squared distance to the nearest of an older model image's centres. */
INLINE floats nearest_listed(const orb_novelty_head *head, const int16_t *whitened) {
    floats nearest = f_all(1e37f);
    const int16_t *place = head->centres;
    for (size_t centre = 0; centre < head->centre_count; centre++) {
        floats distance = f_all(0);
        for (size_t i = 0; i < head->whitening.outputs; i++) {
            floats gap = f_convert(i_sub(i_load_i16(whitened + i * TILE), i_all(*place++)));
            distance = f_mul_add(gap, gap, distance);
        }
        nearest = f_min(nearest, distance);
    }
    return nearest;
}

/* The same from a layer's sums: |x - c|^2 = |x|^2 + 2 (|c|^2 / 2 - c . x). */
INLINE floats nearest_summed(const orb_novelty_head *head, const int16_t *whitened, const int32_t *sums) {
    floats least = f_all(1e37f), square = f_all(0);
    UNROLL
    for (size_t centre = 0; centre < head->distances.outputs; centre++)
        least = f_min(least, f_convert(i_load(sums + centre * TILE)));
    UNROLL
    for (size_t i = 0; i < head->whitening.outputs; i++) {
        floats value = f_convert(i_load_i16(whitened + i * TILE));
        square = f_mul_add(value, value, square);
    }
    return f_max(f_mul_add(least, f_all(2), square), f_all(0));
}

KERNEL void novelty(const orb_novelty_head *head, const int16_t *whitened, const int32_t *sums,
                    const float *probabilities, size_t pitch, uint32_t classes, uint32_t count, float *out) {
    for (size_t x = 0; x < count; x += LANES) {
        floats nearest = head->centre_count ? nearest_listed(head, whitened + x)
                                            : nearest_summed(head, whitened + x, sums + x);
        floats top = f_all(0);
        for (size_t k = 0; k < classes; k++) top = f_max(top, f_load(probabilities + k * pitch + x));
        floats far = f_log2(f_mul_add(nearest, f_all(head->step * head->step), f_all(1)));
        floats doubt = f_log2(f_add(f_max(f_sub(f_all(1), top), f_all(0)), f_all(head->doubt_floor)));
        floats score = f_mul_add(doubt, f_all(head->doubt_weight), f_all(head->bias));
        f_store(out + x, f_mul_add(far, f_all(head->distance_weight), score));
    }
}

KERNEL void blend(const float *other, float odds, uint32_t classes, uint32_t count, float *probabilities,
                  size_t pitch, float *novelty) {
    for (size_t x = 0; x < count; x += LANES) {
        floats gap = f_sub(f_load(novelty + x), f_load(other + classes * TILE + x));
        floats weight =
            f_mul(f_all(odds), f_exp2(f_mul(f_min(f_max(gap, f_all(-8)), f_all(8)), f_all(1.44269504f))));
        floats share = f_mul(weight, f_reciprocal(f_add(f_all(1), weight)));
        for (size_t k = 0; k <= classes; k++) {
            float *own = k < classes ? probabilities + k * pitch + x : novelty + x;
            f_store(own, f_mul_add(share, f_sub(f_load(other + k * TILE + x), f_load(own)), f_load(own)));
        }
    }
}

/* Raises beliefs, as shares of the top one, to a power. `tops` become 1, and `sums` the new sums. Each step
 * has a loop of its own, whose constants then fit ARMv7's registers. */
INLINE void temper(float *beliefs, size_t pitch, uint32_t classes, uint32_t count, float power, float *tops,
                   float *sums) {
    for (size_t k = 0; k <= classes; k++) {
        float *row = k < classes ? beliefs + k * pitch : tops;
        for (size_t x = 0; x < count; x += LANES) f_store_on(&row, LANES, f_log2(f_load(row)));
    }
    for (size_t x = 0; x < count; x += LANES) {
        floats top_log = f_load(tops + x), sum = f_all(0);
        float *column = beliefs + x;
        for (size_t k = classes; k > 0; k--) {
            floats below = f_mul(f_sub(f_load(column), top_log), f_all(power));
            floats belief = f_exp2(f_min(f_max(below, f_all(-100)), f_all(0)));
            f_store_on(&column, pitch, belief);
            sum = f_add(sum, belief);
        }
        f_store(tops + x, f_all(1));
        f_store(sums + x, sum);
    }
}

KERNEL void decide(float *beliefs, size_t pitch, uint32_t classes, uint32_t count, float power,
                   bool normalises, int32_t *labels, float *confidence) {
    float tops[TILE], sums[TILE];
    for (size_t x = 0; x < count; x += LANES) {
        floats top = f_all(0), sum = f_all(0);
        ints label = i_all(0);
        for (size_t k = 0; k < classes; k++) {
            floats belief = f_load(beliefs + k * pitch + x);
            /* Positive floats order as their bits do. */
            label = i_pick(i_greater(f_bits(belief), f_bits(top)), i_all((int32_t)k), label);
            top = f_max(top, belief);
            sum = f_add(sum, belief);
        }
        i_store(labels + x, label);
        f_store(tops + x, top);
        f_store(sums + x, sum);
    }
    if (power != 1) temper(beliefs, pitch, classes, count, power, tops, sums);
    for (size_t x = 0; x < count; x += LANES) {
        floats share = f_reciprocal(f_load(sums + x));
        if (normalises) normalise(beliefs + x, pitch, classes, share);
        f_store(confidence + x, f_min(f_mul(f_load(tops + x), share), f_all(1)));
    }
}
