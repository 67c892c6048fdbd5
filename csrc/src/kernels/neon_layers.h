/* The layers in NEON. Each keeps 32 sums in half of ARMv7's registers: four units by eight pixels where
 * units share their inputs, and one unit by 32 pixels where they do not. */

/* On ARMv7, GCC 12 has no intrinsics for long loads, and copies registers to join two halves. */
#if defined(__aarch64__) || defined(__clang__)
#define load_16 vld1q_s16_x2
#define load_32 vld1q_s16_x4
INLINE int16x8_t narrowed(ints low, ints high) { return vcombine_s16(vqmovn_s32(low), vqmovn_s32(high)); }
#else
#define ARMV7_GCC
INLINE int16x8x2_t load_16(const int16_t *from) {
    int16x8x2_t values;
    __asm__("vld1.16 %h0, %A1" : "=w"(values) : "Um"(*(const int16_t (*)[16])from));
    return values;
}

INLINE int16x8x4_t load_32(const int16_t *from) {
    int16x8x4_t values;
    /* Volatile, or GCC loads further ahead than it has registers for. */
    __asm__ volatile("vldmia %m1, %h0" : "=w"(values) : "Q"(*(const int16_t (*)[32])from));
    return values;
}

INLINE int16x8_t narrowed(ints low, ints high) {
    int16x8_t both;
    __asm__("vqmovn.s32 %e0, %q1\n\tvqmovn.s32 %f0, %q2" : "=&w"(both) : "w"(low), "w"(high));
    return both;
}
#endif

/* Loads eight pixels, and then jumps. The last jump of a run leads nowhere, so this is no pointer. */
INLINE int16x8_t load_on(uintptr_t *from, size_t bytes) {
    int16x8_t values = vld1q_s16((const int16_t *)*from);
    *from += bytes;
    KEEP_WALKING(*from);
    return values;
}

/* Sums for eight pixels. */
typedef struct {
    ints low, high;
} pixel_sums;

/* A macro, because the lane must be a constant. */
#define ADD_WEIGHTED(sums, values, weights, lane)                                                            \
    ((sums) = (pixel_sums){vmlal_lane_s16((sums).low, vget_low_s16(values), weights, lane),                  \
                           vmlal_lane_s16((sums).high, vget_high_s16(values), weights, lane)})

/* A shift to the right is a negative one, and NEON reads only each lane's low byte. */
INLINE ints shift_of(const orb_layer *layer, size_t unit) {
    return vreinterpretq_s32_s8(vnegq_s8(vld1q_dup_s8((const int8_t *)layer->shift + unit)));
}

/* Four runs of eight pixels, or the first `runs`, each `pitch` further on in the output. */
INLINE void store_wide(const pixel_sums *sums, size_t runs, int32_t *to, size_t pitch) {
    UNROLL
    for (size_t i = 0; i < runs; i++, to += pitch)
        i_store(to, sums[i].low), i_store(to + LANES, sums[i].high);
}

INLINE void store_narrow(const pixel_sums *sums, const ints *shifts, int16x8_t lowest, size_t runs,
                         int16_t *to, size_t pitch) {
    if (pitch == TILE) KEEP_WALKING(pitch);
    UNROLL
    for (size_t i = 0; i < runs; i++, to += pitch) {
        KEEP_WALKING(to);
        int16x8_t values = narrowed(vshlq_s32(sums[i].low, shifts[i]), vshlq_s32(sums[i].high, shifts[i]));
        vst1q_s16(to, vmaxq_s16(values, lowest));
    }
}

INLINE int16x8_t lowest_of(const orb_layer *layer) { return vdupq_n_s16(layer->relu ? 0 : INT16_MIN); }

/* `biases` has a vector for each of the eight sums. */
INLINE void start_group(const ints *biases, pixel_sums *sums) {
    UNROLL
    for (size_t i = 0; i < GROUP; i++) sums[i] = (pixel_sums){biases[2 * i], biases[2 * i + 1]};
}

INLINE void sum_dense(const ints *biases, const int16_t *const rows[GROUP], size_t pitch, const int16_t *in,
                      pixel_sums *sums) {
    start_group(biases, sums);
    const int16_t *weights[GROUP] = {rows[0], rows[1], rows[2], rows[3]};
    uintptr_t source = (uintptr_t)in;
    size_t jump = JUMP_BYTES;
    KEEP_WALKING(jump);
    UNROLL_TWICE
    for (size_t left = pitch / DENSE_BLOCK; left > 0; left--) {
        int16x8_t values[DENSE_BLOCK];
        UNROLL
        for (size_t j = 0; j < DENSE_BLOCK; j++) values[j] = load_on(&source, jump);
        UNROLL
        for (size_t i = 0; i < GROUP; i++) {
            int16x4_t four = vld1_s16(weights[i]);
            weights[i] += DENSE_BLOCK;
            KEEP_WALKING(weights[i]);
            ADD_WEIGHTED(sums[i], values[0], four, 0);
            ADD_WEIGHTED(sums[i], values[1], four, 1);
            ADD_WEIGHTED(sums[i], values[2], four, 2);
            ADD_WEIGHTED(sums[i], values[3], four, 3);
        }
    }
}

/* Each load makes the next entry's jump, so this reads one past the last. Other parts of the image follow. */
INLINE void sum_blocks(const ints *biases, const int16_t *weights, const uint32_t *jumps, size_t pairs,
                       const int16_t *in, pixel_sums *sums) {
    start_group(biases, sums);
    uintptr_t source = (uintptr_t)in + *jumps++;
    for (; pairs > 0; pairs--, jumps += 2, weights += 2 * GROUP) {
        int16x8_t first = load_on(&source, jumps[0]), second = load_on(&source, jumps[1]);
        int16x4_t low = vld1_s16(weights), high = vld1_s16(weights + 4);
        ADD_WEIGHTED(sums[0], first, low, 0);
        ADD_WEIGHTED(sums[1], first, low, 2);
        ADD_WEIGHTED(sums[2], first, high, 0);
        ADD_WEIGHTED(sums[3], first, high, 2);
        ADD_WEIGHTED(sums[0], second, low, 1);
        ADD_WEIGHTED(sums[1], second, low, 3);
        ADD_WEIGHTED(sums[2], second, high, 1);
        ADD_WEIGHTED(sums[3], second, high, 3);
    }
}

#ifdef ARMV7_GCC
/* clang-format off */
#define UNIT(low, high, weight) "vmlal.s16 " low ", d4, " weight "\n vmlal.s16 " high ", d5, " weight "\n"
#define ENTRY(jump, first, second, even, odd) "vld1.16 {d4, d5}, [lr], " jump "\n"                           \
    UNIT("q8", "q9", first even) UNIT("q10", "q11", first odd)                                               \
    UNIT("q12", "q13", second even) UNIT("q14", "q15", second odd)
#define PAIR(jump, next_jump, first, second)                                                                 \
    ENTRY(jump, first, second, "[0]", "[2]") ENTRY(next_jump, first, second, "[1]", "[3]")
#define NARROW(low, high, shift) "vshl.s32 " low ", " low ", " shift "\n vqmovn.s32 d0, " low "\n"           \
    "vshl.s32 " high ", " high ", " shift "\n vqmovn.s32 d1, " high "\n"                                     \
    "vmax.s16 q0, q0, q7\n vst1.16 {d0, d1}, [r0], r1\n"

/* sum_blocks and store_narrow for all the pixels, on which GCC spends a third more instructions. It leaves a
 * caller too few registers to be inlined. */
__attribute__((noinline)) static void narrow_blocks(const ints *biases, const ints *shifts,
        const int16_t *weights, const uint32_t *jumps, size_t pairs, const int16_t *in, int16_t *out,
        uint32_t count) {
    uintptr_t start[] = {(uintptr_t)weights, (uintptr_t)(jumps + 1), pairs, (uintptr_t)biases,
                         (uintptr_t)shifts};
    uintptr_t source = (uintptr_t)in + *jumps;
    __asm__ volatile("ldr r0, [%[start], #16]\n vldmia r0, {d6-d15}\n"
        "0: ldmia %[start], {r8, r10, ip, lr}\n vldmia lr, {d16-d31}\n mov lr, %[source]\n"
        "lsrs ip, #1\n bcc 1f\n"
        "ldmia r10!, {r0, r1}\n vld1.16 {d0, d1}, [r8]!\n" PAIR("r0", "r1", "d0", "d1")
        "1: beq 3f\n"
        "2: ldmia r10!, {r0-r3}\n vld1.16 {d0-d3}, [r8]!\n" PAIR("r0", "r1", "d0", "d1")
        "subs ip, #1\n" PAIR("r2", "r3", "d2", "d3") "bne 2b\n"
        "3: mov r0, %[out]\n mov r1, %[pitch]\n"
        NARROW("q8", "q9", "q3") NARROW("q10", "q11", "q4")
        NARROW("q12", "q13", "q5") NARROW("q14", "q15", "q6")
        "add %[source], #16\n add %[out], #16\n subs %[left], #8\n bgt 0b"
        : [source] "+&r"(source), [out] "+&r"(out), [left] "+&r"(count)
        : [start] "r"(start), [pitch] "i"(JUMP_BYTES)
        : "r0", "r1", "r2", "r3", "r8", "r10", "ip", "lr", "q0", "q1", "q2", "q3", "q4", "q5", "q6", "q7",
          "q8", "q9", "q10", "q11", "q12", "q13", "q14", "q15", "cc", "memory");
}
/* clang-format on */
#endif

/* A short last group reads on past the biases, and fills the room after the layer's outputs with scrap. */
INLINE void run_groups(orb_layer_kind kind, bool is_wide, const orb_layer *layer, const int16_t *in,
                       orb_layer_output out, uint32_t count) {
    int16x8_t lowest = lowest_of(layer);
    ints biases[2 * GROUP], shifts[GROUP + 1];
    shifts[GROUP] = (ints)lowest; /* where narrow_blocks finds it */
    for (size_t first = 0, entry = 0; first < layer->outputs; first += GROUP) {
        size_t pairs = kind == LAYER_BLOCKS ? layer->pairs[first / GROUP] : 0, pitch = dense_pitch(layer);
        const uint32_t *jumps = kind == LAYER_BLOCKS ? layer->jumps + entry : NULL;
        const int16_t *rows[GROUP];
        UNROLL
        for (size_t i = 0; i < GROUP; i++) {
            size_t unit = first + i < layer->outputs ? first + i : first;
            rows[i] = layer->weights + (kind == LAYER_DENSE ? unit * pitch : GROUP * entry);
            shifts[i] = shift_of(layer, first + i); /* the array is padded to whole groups */
            biases[2 * i] = biases[2 * i + 1] = vld1q_dup_s32(layer->bias + first + i);
        }
        entry += 2 * pairs;
#ifdef ARMV7_GCC
        if (kind == LAYER_BLOCKS && !is_wide) {
            narrow_blocks(biases, shifts, rows[0], jumps, pairs, in, out.narrow + first * TILE, count);
            continue;
        }
#endif
        for (size_t x = 0; x < count; x += 8) {
            pixel_sums sums[GROUP];
            if (kind == LAYER_DENSE) sum_dense(biases, rows, pitch, in + x, sums);
            else sum_blocks(biases, rows[0], jumps, pairs, in + x, sums);
            if (is_wide) store_wide(sums, GROUP, out.wide + first * TILE + x, TILE);
            else store_narrow(sums, shifts, lowest, GROUP, out.narrow + first * TILE + x, TILE);
        }
    }
}

static void dense(const orb_layer *layer, const int16_t *in, orb_layer_output out, uint32_t count) {
    if (out.wide) run_groups(LAYER_DENSE, true, layer, in, out, count);
    else run_groups(LAYER_DENSE, false, layer, in, out, count);
}

static void blocks(const orb_layer *layer, const int16_t *in, orb_layer_output out, uint32_t count) {
    if (out.wide) run_groups(LAYER_BLOCKS, true, layer, in, out, count);
    else run_groups(LAYER_BLOCKS, false, layer, in, out, count);
}

#define ADD_SINGLE(lane)                                                                                     \
    do {                                                                                                     \
        source += (size_t)steps[lane] * TILE;                                                                \
        if (runs == 4) {                                                                                     \
            int16x8x4_t values = load_32(source);                                                            \
            UNROLL                                                                                           \
            for (size_t v = 0; v < 4; v++) ADD_WEIGHTED(sums[v], values.val[v], four, lane);                 \
        } else {                                                                                             \
            int16x8x2_t values = load_16(source);                                                            \
            UNROLL                                                                                           \
            for (size_t v = 0; v < 2; v++) ADD_WEIGHTED(sums[v], values.val[v], four, lane);                 \
        }                                                                                                    \
    } while (0)

/* Two or four runs of eight pixels from `x`. */
INLINE void sparse_runs(size_t runs, const orb_layer *layer, const int16_t *in, orb_layer_output out,
                        size_t x) {
    const int16_t *weights = layer->weights;
    const uint8_t *steps = layer->steps;
    for (size_t unit = 0; unit < layer->outputs; unit++) {
        pixel_sums sums[4];
        UNROLL
        for (size_t v = 0; v < runs; v++)
            sums[v] = (pixel_sums){i_all(layer->bias[unit]), i_all(layer->bias[unit])};
        const int16_t *source = in + x;
        size_t pairs = layer->pairs[unit];
        if (pairs % 2) {
            int16x4_t four = vreinterpret_s16_s32(vld1_dup_s32((const void *)weights));
            ADD_SINGLE(0);
            ADD_SINGLE(1);
            steps += 2, weights += 2;
        }
        for (size_t left = pairs / 2; left > 0; left--, steps += 4, weights += 4) {
            KEEP_WALKING(weights);
            int16x4_t four = vld1_s16(weights);
            ADD_SINGLE(0);
            ADD_SINGLE(1);
            ADD_SINGLE(2);
            ADD_SINGLE(3);
        }
        ints shift = shift_of(layer, unit), shifts[] = {shift, shift, shift, shift};
        if (out.wide) store_wide(sums, runs, out.wide + unit * TILE + x, 8);
        else store_narrow(sums, shifts, lowest_of(layer), runs, out.narrow + unit * TILE + x, 8);
    }
}

static void sparse(const orb_layer *shared_layer, const int16_t *in, orb_layer_output out, uint32_t count) {
    const orb_layer layer = *shared_layer;
    for (size_t x = 0; x < count; x += 32) {
        if (count - x > 16) sparse_runs(4, &layer, in, out, x);
        else sparse_runs(2, &layer, in, out, x);
    }
}
