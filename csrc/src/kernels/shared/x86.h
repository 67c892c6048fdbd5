/* The integer kernels of AVX2 and AVX-512, which differ only in width. X86(name) is the intrinsic for
 * whole vectors, and the functions "in order" undo the way that packing scatters pixels. A set that has one
 * instruction for add_products names it ADD_PRODUCTS. */

enum { SHORTS = 2 * LANES }; /* pixels in a vector of int16 */

INLINE ints i_gap_i16(const int16_t *a, const int16_t *b) { return i_sub(i_load_i16(a), i_load_i16(b)); }

INLINE void f_store_i16(int16_t *to, floats first, floats second) {
    i_store((void *)to, pack_in_order(X86(cvtps_epi32)(first), X86(cvtps_epi32)(second)));
}

INLINE void s_middle_bits(ints first, ints second, shorts *out) {
    *out = (shorts)pack_in_order(X86(srai_epi32)(X86(slli_epi32)(first, 5), 16),
                                 X86(srai_epi32)(X86(slli_epi32)(second, 5), 16));
}

/* The intrinsics' own type has 64-bit lanes, and GCC copies a sum of that type on every turn of a loop.
 * Unsigned, because the lanes past a tile's last pixel may overflow. */
typedef uint32_t lanes32 __attribute__((vector_size(sizeof(ints))));

/* Sums for one vector of pixels, split as unpacking splits them. */
typedef struct {
    lanes32 low, high;
} pixel_sums;

INLINE ints weight_pair(const int16_t *weights) {
    int32_t pair;
    memcpy(&pair, weights, sizeof pair);
    return i_all(pair);
}

INLINE pixel_sums start_sums(int32_t bias) {
    return (pixel_sums){(lanes32)i_all(bias), (lanes32)i_all(bias)};
}

INLINE lanes32 add_products(lanes32 sums, ints pairs, ints weights) {
#ifdef ADD_PRODUCTS
    return (lanes32)ADD_PRODUCTS((ints)sums, pairs, weights);
#else
    return sums + (lanes32)X86(madd_epi16)(pairs, weights);
#endif
}

INLINE pixel_sums add_pair(pixel_sums sums, ints first, ints second, ints weights) {
    return (pixel_sums){add_products(sums.low, X86(unpacklo_epi16)(first, second), weights),
                        add_products(sums.high, X86(unpackhi_epi16)(first, second), weights)};
}

INLINE const int16_t *jumped(const int16_t *source, size_t bytes) {
    return (const void *)((const uint8_t *)source + bytes);
}

INLINE ints lowest_of(const orb_layer *layer) { return X86(set1_epi16)(layer->relu ? 0 : INT16_MIN); }

INLINE void finish_sums(pixel_sums sums, ints shift, ints lowest, orb_layer_output out, size_t at) {
    ints low = (ints)sums.low, high = (ints)sums.high;
    if (out.wide) {
        store_in_order(out.wide + at, low, high);
        return;
    }
    ints values = X86(packs_epi32)(X86(srav_epi32)(low, shift), X86(srav_epi32)(high, shift));
    i_store((void *)(out.narrow + at), X86(max_epi16)(values, lowest));
}

enum { UNITS = LANES / 2 }; /* their sums take half of the registers */

INLINE void sparse_vectors(size_t vectors, const orb_layer *shared_layer, const int16_t *in,
                           orb_layer_output out) {
    const orb_layer layer = *shared_layer;
    const int16_t *weights = layer.weights;
    const uint8_t *steps = layer.steps;
    for (size_t unit = 0; unit < layer.outputs; unit++) {
        pixel_sums sums[TILE / SHORTS];
        UNROLL
        for (size_t v = 0; v < vectors; v++) sums[v] = start_sums(layer.bias[unit]);
        const int16_t *second = in;
        ptrdiff_t entries = 2 * layer.pairs[unit];
        steps += entries;
        weights += entries;
        /* One index, which counts up to zero, makes for the fewest instructions. */
        for (ptrdiff_t i = -entries; i != 0; i += 2) {
            const int16_t *first = second + (size_t)steps[i] * TILE;
            second = first + (size_t)steps[i + 1] * TILE;
            ints pair = weight_pair(weights + i);
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[v] = add_pair(sums[v], load_shorts(first + v * SHORTS), load_shorts(second + v * SHORTS),
                                   pair);
        }
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            finish_sums(sums[v], i_all(layer.shift[unit]), lowest_of(&layer), out, unit * TILE + v * SHORTS);
    }
}

/* A constant count keeps the sums in registers. */
KERNEL void sparse(const orb_layer *layer, const int16_t *in, orb_layer_output out, uint32_t count) {
    if (count <= SHORTS) sparse_vectors(1, layer, in, out);
    else if (count <= TILE / 2) sparse_vectors(TILE / 2 / SHORTS, layer, in, out);
    else if (count <= TILE - SHORTS) sparse_vectors(TILE / SHORTS - 1, layer, in, out);
    else sparse_vectors(TILE / SHORTS, layer, in, out);
}

/* A group's units share each load and unpack. A short last group fills the room after the outputs with
 * scrap. */
INLINE void groups_by(orb_layer_kind kind, size_t vectors, const orb_layer *shared_layer, const int16_t *in,
                      orb_layer_output out, uint32_t count) {
    const orb_layer layer = *shared_layer; /* a copy, which stores cannot alias */
    bool is_dense = kind == LAYER_DENSE;
    ints lowest = lowest_of(&layer);
    for (size_t first = 0, start = 0, entries; first < layer.outputs; first += GROUP, start += entries) {
        entries = is_dense ? dense_pitch(&layer) : 2u * layer.pairs[first / GROUP];
        const int16_t *rows[GROUP];
        int32_t biases[GROUP];
        ints shifts[GROUP];
        UNROLL
        for (size_t i = 0; i < GROUP; i++) {
            size_t unit = first + i < layer.outputs ? first + i : first;
            rows[i] = layer.weights + (is_dense ? unit * entries : GROUP * start + 2 * i);
            biases[i] = layer.bias[unit];
            shifts[i] = i_all(layer.shift[unit]);
        }
        for (size_t x = 0; x < count; x += vectors * SHORTS) {
            pixel_sums sums[UNITS];
            UNROLL
            for (size_t i = 0; i < vectors * GROUP; i++) sums[i] = start_sums(biases[i % GROUP]);
            const int16_t *second = in + x;
            for (size_t entry = 0; entry < entries; entry += 2) {
                const int16_t *source =
                    is_dense ? in + entry * TILE + x : jumped(second, layer.jumps[start + entry]);
                second = jumped(source, is_dense ? JUMP_BYTES : layer.jumps[start + entry + 1]);
                UNROLL
                for (size_t v = 0; v < vectors; v++) {
                    ints a = load_shorts(source + v * SHORTS), b = load_shorts(second + v * SHORTS);
                    UNROLL
                    for (size_t i = 0; i < GROUP; i++)
                        sums[v * GROUP + i] = add_pair(sums[v * GROUP + i], a, b,
                                                       weight_pair(rows[i] + (is_dense ? 1 : GROUP) * entry));
                }
            }
            UNROLL
            for (size_t i = 0; i < vectors * GROUP; i++)
                finish_sums(sums[i], shifts[i % GROUP], lowest, out,
                            (first + i % GROUP) * TILE + x + i / GROUP * SHORTS);
        }
    }
}

KERNEL void dense(const orb_layer *layer, const int16_t *in, orb_layer_output out, uint32_t count) {
    if (count <= SHORTS) groups_by(LAYER_DENSE, 1, layer, in, out, count);
    else groups_by(LAYER_DENSE, UNITS / GROUP, layer, in, out, count);
}

KERNEL void blocks(const orb_layer *layer, const int16_t *in, orb_layer_output out, uint32_t count) {
    if (count <= SHORTS) groups_by(LAYER_BLOCKS, 1, layer, in, out, count);
    else groups_by(LAYER_BLOCKS, UNITS / GROUP, layer, in, out, count);
}

/* Two 8 x 8 blocks at a time, one in each half of a 256-bit vector. */
KERNEL void transpose(const uint8_t *samples, size_t pixel_stride, uint32_t count, uint16_t *out) {
    for (size_t x = 0; x < count; x += 16) {
        size_t second_block = x + 8 < count ? 8 * pixel_stride : 0;
        __m256i rows[8], mixed[8];
        UNROLL
        for (size_t i = 0; i < 8; i++) {
            const uint8_t *pixel = samples + (x + i) * pixel_stride;
            rows[i] = _mm256_loadu2_m128i((const void *)(pixel + second_block), (const void *)pixel);
        }
        /* Three perfect shuffles transpose eight rows. */
        UNROLL
        for (size_t round = 0; round < 3; round++) {
            UNROLL
            for (size_t i = 0; i < 4; i++) {
                mixed[2 * i] = _mm256_unpacklo_epi16(rows[i], rows[i + 4]);
                mixed[2 * i + 1] = _mm256_unpackhi_epi16(rows[i], rows[i + 4]);
            }
            UNROLL
            for (size_t i = 0; i < 8; i++) rows[i] = mixed[i];
        }
        UNROLL
        for (size_t i = 0; i < 8; i++) _mm256_storeu_si256((void *)(out + i * TILE + x), rows[i]);
    }
}
