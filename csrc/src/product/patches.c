/* Small things in a map: a class's patches, and the pixels of rare classes that a coarse map would lose. */
#include "product.h"

enum {
    SCAN_PIXELS = 512,
    MOST_RUNS = 2048, /* in a row; the last takes in any more */
    CERTAIN = 65535,  /* confidence is summed in these units, so that its order does not matter */
    SURE = CERTAIN / 10 * 9,
    RARE_ONE_IN = 100
};

/* Pixels of one class side by side in a row. At the root of its tree, the sums are the whole patch's. */
typedef struct {
    uint32_t first, end, parent;
    uint32_t pixels, top, left, right;
    uint64_t confidence, rows, columns;
} run;

typedef struct {
    const orb_maps *maps;
    uint32_t width, column, loaded_from, loaded_end;
    uint8_t label;
    bool failed;
    uint8_t labels[SCAN_PIXELS];
    float confidence[SCAN_PIXELS];
} scanner;

static scanner *take_scanner(orb_arena *arena, const orb_maps *maps, uint32_t width, uint8_t label) {
    scanner *scan = arena_take(arena, 1, sizeof *scan);
    scan->maps = maps;
    scan->width = width;
    scan->label = label;
    return scan;
}

/* Moves on to a stretch of the row that holds the class. Most hold none, and their confidence is not read. */
static bool load_stretch(scanner *scan, uint32_t row) {
    uint32_t count = smaller(SCAN_PIXELS, scan->width - scan->column);
    uint64_t pixel = (uint64_t)row * scan->width + scan->column;
    scan->loaded_from = scan->column;
    scan->loaded_end = scan->column + count;
    scan->failed |= !storage_read(&scan->maps->labels, pixel, scan->labels, count);
    memset(scan->labels + count, ~scan->label, SCAN_PIXELS - count); /* a constant count gives vector code */
    uint8_t holds_class = 0;
    for (size_t i = 0; i < SCAN_PIXELS; i++) holds_class |= scan->labels[i] == scan->label;
    if (holds_class)
        scan->failed |= !storage_read(&scan->maps->confidence, pixel * sizeof(float), scan->confidence,
                                      count * sizeof(float));
    return holds_class && !scan->failed;
}

/* False at the row's end, after which any row may follow. */
static bool next_run(scanner *scan, uint32_t row, run *found) {
    *found = (run){.top = row};
    while (scan->column < scan->width) {
        if (scan->column == scan->loaded_end && !load_stretch(scan, row)) {
            scan->column = scan->loaded_end;
            if (found->pixels) break;
            continue;
        }
        size_t i = scan->column++ - scan->loaded_from;
        if (scan->labels[i] == scan->label) {
            if (!found->pixels++) found->first = scan->column - 1;
            if (within(scan->confidence[i], 0, 2))
                found->confidence += (uint32_t)(scan->confidence[i] * CERTAIN);
        } else if (found->pixels) break;
    }
    found->left = found->first;
    found->right = found->end = found->first + found->pixels;
    found->rows = (uint64_t)found->pixels * row;
    found->columns = (uint64_t)found->pixels * (found->first + found->end - 1) / 2;
    if (!found->pixels) scan->column = scan->loaded_end = 0;
    return found->pixels;
}

static void absorb(run *into, const run *part) {
    into->pixels += part->pixels;
    into->confidence += part->confidence;
    into->rows += part->rows;
    into->columns += part->columns;
    into->top = smaller(into->top, part->top);
    into->left = smaller(into->left, part->left);
    into->right = larger(into->right, part->right);
}

static uint32_t root_of(run *runs, uint32_t index) {
    while (runs[index].parent != index) index = runs[index].parent = runs[runs[index].parent].parent;
    return index;
}

/* The root stays in the newer row, so a run of the older row that is still a root is a finished patch. */
static void join(run *runs, uint32_t older, uint32_t newer) {
    older = root_of(runs, older);
    newer = root_of(runs, newer);
    if (older == newer) return;
    absorb(runs + newer, runs + older);
    runs[older].parent = newer;
}

static void rank(orb_patches *best, uint64_t *worth, const run *patch, uint32_t end_row) {
    uint32_t place = best->count;
    best->count += best->count < ORB_MAX_PATCHES;
    for (; place > 0 && worth[place - 1] < patch->confidence; place--) {
        if (place == ORB_MAX_PATCHES) continue;
        worth[place] = worth[place - 1];
        best->patches[place] = best->patches[place - 1];
    }
    if (place == ORB_MAX_PATCHES) return;
    worth[place] = patch->confidence;
    best->patches[place] =
        (orb_patch){.row = (uint32_t)((patch->rows + patch->pixels / 2) / patch->pixels),
                    .column = (uint32_t)((patch->columns + patch->pixels / 2) / patch->pixels),
                    .first_row = patch->top,
                    .end_row = end_row,
                    .first_column = patch->left,
                    .end_column = patch->right,
                    .pixels = patch->pixels,
                    .percent = (uint32_t)((200 * patch->confidence / patch->pixels / CERTAIN + 1) / 2)};
}

static uint32_t most_runs(uint32_t width) { return smaller(MOST_RUNS, width / 2 + 1); }

size_t orb_patches_arena_bytes(uint32_t width) {
    return arena_of_two(sizeof(scanner), 2 * most_runs(width) * sizeof(run));
}

orb_status orb_find_patches(const orb_maps *maps, uint32_t height, uint32_t width, uint8_t label,
                            orb_patches *best, void *memory, size_t arena_bytes) {
    if (height > ORB_MAX_HEIGHT || width > ORB_MAX_WIDTH || (uint64_t)height * width > UINT32_MAX)
        return ORB_BAD_CAPTURE;
    if (arena_bytes < orb_patches_arena_bytes(width)) return ORB_ARENA_TOO_SMALL;
    orb_arena arena = arena_over(memory);
    scanner *scan = take_scanner(&arena, maps, width, label);
    uint32_t most = most_runs(width), above = most, above_end = most;
    run *runs = arena_take(&arena, 2 * most, sizeof *runs), found;
    uint64_t worth[ORB_MAX_PATCHES];
    best->count = 0;
    for (uint32_t row = 0; row <= height && !scan->failed; row++) {
        uint32_t here = most - above, here_end = here;
        while (row < height && next_run(scan, row, &found)) {
            found.parent = here_end;
            if (here_end < here + most) runs[here_end++] = found;
            else absorb(runs + here_end - 1, &found);
        }
        for (uint32_t older = above, newer = here; older < above_end && newer < here_end;) {
            if (runs[older].first <= runs[newer].end && runs[newer].first <= runs[older].end)
                join(runs, older, newer);
            if (runs[older].end < runs[newer].end) older++;
            else newer++;
        }
        for (uint32_t older = above; older < above_end; older++)
            if (runs[older].parent == older) rank(best, worth, runs + older, row);
        above = here;
        above_end = here_end;
    }
    return scan->failed ? ORB_STORAGE_FAILED : ORB_OK;
}

uint32_t orb_rare_classes(const uint32_t counts[256], uint32_t classes, uint8_t *rare) {
    uint32_t with_data = counts[ORB_UNKNOWN], found = 0;
    for (uint32_t k = 0; k < classes; k++) with_data += counts[k];
    for (uint32_t k = 0; k < classes; k++) {
        if (counts[k] == 0 || counts[k] > with_data / RARE_ONE_IN) continue;
        uint32_t place = found++;
        for (; place > 0 && counts[rare[place - 1]] > counts[k]; place--) rare[place] = rare[place - 1];
        rare[place] = (uint8_t)k;
    }
    return found;
}

void orb_write_patches(orb_writer *writer, const orb_product_source *source, orb_bytes rare, uint64_t room,
                       void *memory) {
    uint64_t before = writer->size, start = orb_begin_section(writer, "ptch"), kept = before;
    const orb_capture *capture = source->capture;
    for (size_t k = 0; k < rare.size && writer->size <= before + room; k++) {
        orb_patches best = {0};
        writer->failed |= orb_find_patches(source->maps, capture->height, capture->width, rare.data[k], &best,
                                           memory, orb_patches_arena_bytes(capture->width)) != ORB_OK;
        for (const orb_patch *patch = best.patches; patch < best.patches + best.count; patch++) {
            const uint32_t numbers[] = {rare.data[k],
                                        patch->row,
                                        patch->column,
                                        patch->row - patch->first_row,
                                        patch->end_row - patch->row,
                                        patch->column - patch->first_column,
                                        patch->end_column - patch->column,
                                        patch->pixels,
                                        patch->percent};
            for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) orb_put_varint(writer, numbers[i]);
            if (writer->size <= before + room) kept = writer->size;
        }
    }
    orb_take_back(writer, kept);
    if (kept > before) orb_end_length(writer, start);
}

/* A list is 0, the class, then its runs. Returns the size at which the last run that fits ends. */
static uint64_t list_runs(orb_writer *writer, scanner *scan, uint32_t height, bool sure, uint64_t most) {
    uint64_t kept = writer->size, last_end = 0;
    orb_put_byte(writer, 0);
    orb_put_varint(writer, scan->label);
    run found;
    for (uint32_t row = 0; row < height && writer->size <= most; row++)
        while (next_run(scan, row, &found)) {
            if ((found.confidence >= (uint64_t)SURE * found.pixels) != sure) continue;
            uint64_t first = (uint64_t)row * scan->width + found.first;
            orb_put_varint(writer, 1 + 2 * (first - last_end) + (found.pixels > 1));
            if (found.pixels > 1) orb_put_varint(writer, found.pixels);
            last_end = first + found.pixels;
            if (writer->size <= most) kept = writer->size;
        }
    writer->failed |= scan->failed;
    return kept;
}

void orb_write_rare_pixels(orb_writer *writer, const orb_product_source *source, orb_bytes rare,
                           uint64_t room, void *memory) {
    uint64_t before = writer->size, start = orb_begin_section(writer, "rare");
    for (size_t i = 0; i < 2 * rare.size && room > SECTION_HEADER_BYTES; i++) {
        bool sure = i < rare.size;
        scanner *scan = take_scanner(&(orb_arena){memory, 0}, source->maps, source->capture->width,
                                     rare.data[sure ? i : i - rare.size]);
        orb_take_back(writer, list_runs(writer, scan, source->capture->height, sure, before + room));
    }
    if (writer->size > start) orb_end_length(writer, start);
    else orb_take_back(writer, before);
}
