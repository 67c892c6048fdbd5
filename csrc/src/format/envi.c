/* ENVI headers: lines of `key = value`, where a value in braces may run over several lines. */
#include "../numbers.h"
#include "../sensor/samples.h"

/* 0xC2 0xA0 is a no-break space in UTF-8, and 0xA0 in Latin-1. Text pasted from a manual has them. */
static bool is_blank(uint8_t c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n' || c == 0xC2 || c == 0xA0;
}

static bool is_digit(uint8_t c) { return c >= '0' && c <= '9'; }
static bool is_wrapping(uint8_t c) { return is_blank(c) || c == '{' || c == '}' || c == '"' || c == '\''; }

/* GDAL too takes `_` for a space in a key. */
static uint8_t folded(uint8_t c) {
    return c >= 'A' && c <= 'Z' ? (uint8_t)(c - 'A' + 'a') : c == '_' || is_blank(c) ? ' ' : c;
}

static orb_bytes trimmed(const uint8_t *start, const uint8_t *end) {
    while (start < end && is_blank(*start)) start++;
    while (start < end && is_blank(end[-1])) end--;
    return (orb_bytes){start, (size_t)(end - start)};
}

static orb_bytes unwrapped(orb_bytes text) {
    for (; text.size && is_wrapping(*text.data); text.size--) text.data++;
    while (text.size && is_wrapping(text.data[text.size - 1])) text.size--;
    return text;
}

/* A run of blanks in the text matches one space in the word. */
static bool is_word(orb_bytes text, const char *word) {
    size_t i = 0;
    for (; i < text.size && *word && folded(text.data[i]) == (uint8_t)*word; word++)
        for (i++; *word == ' ' && i < text.size && folded(text.data[i]) == ' ';) i++;
    return i == text.size && !*word;
}

static const uint8_t *find(const uint8_t *from, const uint8_t *end, uint8_t one, uint8_t other) {
    while (from < end && *from != one && *from != other) from++;
    return from;
}

orb_bytes orb_envi_value(orb_bytes header, const char *key) {
    orb_bytes found = {NULL, 0};
    const uint8_t *line = header.data, *end = header.data + header.size;
    while (line < end) {
        const uint8_t *line_end = find(line, end, '\n', '\r');
        const uint8_t *equals = find(line, line_end, '=', ';');
        if (equals < line_end && *equals == '=') {
            if (find(equals, line_end, '{', '{') < line_end)
                line_end = find(find(equals, end, '}', '}'), end, '\n', '\r');
            if (is_word(trimmed(line, equals), key)) found = trimmed(equals + 1, line_end);
        }
        line = line_end + (line_end < end);
    }
    return found;
}

/* Good to far better than a float, which is all that a header's numbers need. NaN if it is no number. */
static double number_in(orb_bytes text) {
    if (!text.size) return not_a_number();
    const uint8_t *c = text.data, *end = text.data + text.size;
    bool negative = *c == '-', seen_point = false;
    c += *c == '-' || *c == '+';
    double value = 0;
    int exponent = 0, digits = 0;
    for (; c < end && digits < 100 && (is_digit(*c) || (*c == '.' && !seen_point)); c++) {
        if (*c == '.') {
            seen_point = true;
            continue;
        }
        value = value * 10 + (*c - '0');
        exponent -= seen_point;
        digits++;
    }
    if (c + 1 < end && folded(*c) == 'e') {
        int sign = *++c == '-' ? -1 : 1, power = 0;
        for (c += *c == '-' || *c == '+'; c < end && is_digit(*c) && power < 100; c++)
            power = power * 10 + (*c - '0');
        exponent += sign * power;
    }
    for (; exponent > 0; exponent--) value *= 10;
    for (; exponent < 0; exponent++) value /= 10;
    return c != end || digits == 0 ? not_a_number() : negative ? -value : value;
}

typedef struct {
    orb_bytes header;
    const char *bad_key; /* the first */
} fields;

static void refuse(fields *in, const char *key) {
    if (!in->bad_key) in->bad_key = key;
}

/* A key whose least value is 0 may be left out. */
static uint32_t read_count(fields *in, const char *key, uint32_t least, uint32_t most) {
    orb_bytes text = orb_envi_value(in->header, key);
    double value = text.data ? number_in(text) : 0;
    if (value >= least && value <= most && value == (uint32_t)value) return (uint32_t)value;
    refuse(in, key);
    return least;
}

static orb_sample read_sample(fields *in) {
    switch (read_count(in, "data type", 1, 15)) {
    case 1: return ORB_U8;
    case 2: return ORB_I16;
    case 3: return ORB_I32;
    case 4: return ORB_F32;
    case 5: return ORB_F64;
    case 12: return ORB_U16;
    case 13: return ORB_U32;
    default: refuse(in, "data type"); return ORB_U8;
    }
}

static void read_nodata(fields *in, orb_encoding *encoding) {
    orb_bytes text = orb_envi_value(in->header, "data ignore value");
    encoding->has_nodata = text.data != NULL;
    if (!text.data) return;
    double value = number_in(text), size = value < 0 ? -value : value;
    if (value != value && !is_word(text, "nan") && !is_word(text, "-nan") && !is_word(text, "inf") &&
        !is_word(text, "-inf"))
        refuse(in, "data ignore value");
    /* The extremes of float are usually printed rounded, perhaps to just outside its range. */
    if (!(size <= 3.402824e38)) encoding->nodata = not_a_number();
    else encoding->nodata = size < 3.40282e38 ? (float)value : value < 0 ? -FLT_MAX : FLT_MAX;
}

static void read_strides(fields *in, orb_capture *capture) {
    orb_bytes interleave = unwrapped(orb_envi_value(in->header, "interleave"));
    uint64_t size = orb_sample_bytes(capture->encoding.sample), line = size * capture->width;
    capture->row_stride = line * capture->bands;
    capture->pixel_stride = size;
    capture->band_stride = line;
    if (is_word(interleave, "bip")) {
        capture->pixel_stride = size * capture->bands;
        capture->band_stride = size;
    } else if (is_word(interleave, "bsq")) {
        capture->row_stride = line;
        capture->band_stride = line * capture->height;
    } else if (!is_word(interleave, "bil") && (interleave.data || capture->bands > 1)) {
        refuse(in, "interleave");
    }
}

/* Padding between frames would shift every row. Only zeros are taken. */
static void refuse_padding(fields *in, const char *key) {
    orb_bytes text = orb_envi_value(in->header, key);
    for (size_t i = 0; i < text.size; i++)
        if (is_digit(text.data[i]) && text.data[i] != '0') refuse(in, key);
}

/* ENVI also writes headers for TIFF, HDF and other files, whose bytes are not a raw cube. */
static void refuse_other_files(fields *in) {
    orb_bytes type = orb_envi_value(in->header, "file type");
    if (type.size && !is_word(type, "envi standard") && !is_word(type, "envi") &&
        !is_word(type, "envi classification") && !is_word(type, "other"))
        refuse(in, "file type");
}

static void read_light(orb_bytes header, orb_capture *capture) {
    double sun = number_in(unwrapped(orb_envi_value(header, "sun elevation")));
    if (sun != sun) sun = 90 - number_in(unwrapped(orb_envi_value(header, "sun zenith")));
    capture->sun_elevation = sun > 0 && sun <= 90 ? (float)sun : 0;
    double time = number_in(unwrapped(orb_envi_value(header, "exposure time")));
    capture->exposure_time = time > 1e-9 && time < 1e9 ? (float)time : 0;
}

orb_status orb_envi_parse(orb_capture *capture, orb_bytes header, const char **bad_key) {
    fields in = {header, NULL};
    *capture = (orb_capture){.storage = capture->storage};
    capture->width = read_count(&in, "samples", 1, ORB_MAX_WIDTH);
    capture->height = read_count(&in, "lines", 1, ORB_MAX_HEIGHT);
    capture->bands = read_count(&in, "bands", 1, ORB_MAX_BANDS);
    capture->offset = read_count(&in, "header offset", 0, UINT32_MAX);
    capture->encoding.sample = read_sample(&in);
    capture->encoding.big_endian = read_count(&in, "byte order", 0, 1) == 1;
    read_count(&in, "file compression", 0, 0);
    refuse_other_files(&in);
    refuse_padding(&in, "major frame offsets");
    refuse_padding(&in, "minor frame offsets");
    read_nodata(&in, &capture->encoding);
    read_strides(&in, capture);
    read_light(header, capture);
    *bad_key = in.bad_key;
    return in.bad_key ? ORB_BAD_CAPTURE : ORB_OK;
}

static float *field_of(orb_band *band, size_t field) { return (float *)(void *)((uint8_t *)band + field); }

/* Reads a list into one field of the bands, divided by `divisor`, and returns how many numbers it has. */
static uint32_t read_list(fields *in, const char *key, orb_band *bands, uint32_t count, size_t field,
                          double divisor) {
    orb_bytes text = unwrapped(orb_envi_value(in->header, key));
    uint32_t found = 0;
    for (size_t start = 0, end = 0; start < text.size; start = ++end) {
        while (end < text.size && text.data[end] != ',' && !is_blank(text.data[end])) end++;
        if (end == start) continue;
        double value = number_in((orb_bytes){text.data + start, end - start}) / divisor;
        if (!(value >= -1e30 && value <= 1e30)) refuse(in, key);
        else if (found < count) *field_of(bands + found, field) = (float)value;
        found++;
    }
    return found;
}

static bool starts_with(orb_bytes text, const char *word) {
    return text.size >= strlen(word) && is_word((orb_bytes){text.data, strlen(word)}, word);
}

/* 0 if the numbers are no wavelengths. Without a unit their size tells: no imager works below 100 nm or
 * above 100 micrometres. */
static float nanometres_per_unit(orb_bytes unit, const orb_band *bands, uint32_t count) {
    static const struct {
        char start[12];
        float nanometres;
    } units[] = {{"angstrom", 0.1f}, {"nm", 1},       {"nano", 1},     {"um", 1e3f},    {"micro", 1e3f},
                 {"mm", 1e6f},       {"milli", 1e6f}, {"cm", 1e7f},    {"centi", 1e7f}, {"meter", 1e9f},
                 {"metre", 1e9f},    {"index", 0},    {"wavenumb", 0}, {"ghz", 0},      {"mhz", 0}};
    bool are_indices = true, are_small = true;
    for (uint32_t i = 0; i < count; i++) {
        if (!within(bands[i].wavelength, 1e-12f, 1e12f)) return 0;
        are_indices &= bands[i].wavelength == (float)(i + 1);
        are_small &= bands[i].wavelength < 100;
    }
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (starts_with(unit, units[i].start)) return units[i].nanometres;
    return is_word(unit, "m") ? 1e9f : are_indices ? 0 : are_small ? 1e3f : 1;
}

static void read_wavelengths(fields *in, orb_band *bands, uint32_t count) {
    float factor = 0;
    if (read_list(in, "wavelength", bands, count, offsetof(orb_band, wavelength), 1) == count)
        factor = nanometres_per_unit(unwrapped(orb_envi_value(in->header, "wavelength units")), bands, count);
    /* Widths only refine the check, so a list that cannot be read is passed over. */
    bool has_widths =
        read_list(&(fields){in->header, NULL}, "fwhm", bands, count, offsetof(orb_band, width), 1) == count;
    for (uint32_t i = 0; i < count; i++) {
        bands[i].wavelength = factor > 0 ? bands[i].wavelength * factor : 0;
        bands[i].width = has_widths && within(bands[i].width, 1e-12f, 1e12f) ? bands[i].width * factor : 0;
    }
}

/* One number serves every band. */
static void read_scale(fields *in, const char *key, orb_band *bands, uint32_t count, size_t field,
                       double divisor) {
    uint32_t found = read_list(in, key, bands, count, field, divisor);
    if (found > 1 && found != count) refuse(in, key);
    for (uint32_t i = 1; found == 1 && i < count; i++) *field_of(bands + i, field) = *field_of(bands, field);
}

orb_status orb_envi_bands(orb_band *bands, uint32_t count, orb_bytes header, const char **bad_key) {
    fields in = {header, NULL};
    memset(bands, 0, count * sizeof *bands);
    read_wavelengths(&in, bands, count);

    orb_band factor = {0};
    read_list(&in, "reflectance scale factor", &factor, 1, offsetof(orb_band, gain), 1);
    double divisor = within(factor.gain, -1e-30f, 1e-30f) ? 1 : factor.gain;
    bool reflectance = orb_envi_value(header, "data reflectance gain values").data ||
                       orb_envi_value(header, "data reflectance offset values").data;
    read_scale(&in, reflectance ? "data reflectance gain values" : "data gain values", bands, count,
               offsetof(orb_band, gain), divisor);
    read_scale(&in, reflectance ? "data reflectance offset values" : "data offset values", bands, count,
               offsetof(orb_band, offset), divisor);
    for (uint32_t i = 0; i < count; i++)
        if (bands[i].gain == 0) bands[i].gain = (float)(1 / divisor);
    *bad_key = in.bad_key;
    return in.bad_key ? ORB_BAD_CAPTURE : ORB_OK;
}

size_t orb_envi_georeferencing(orb_bytes header, uint8_t *destination, size_t capacity) {
    static const char keys[][32] = {
        "map info", "coordinate system string", "projection info", "geo points", "rpc info", "field of view"};
    size_t length = 0;
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        orb_bytes value = orb_envi_value(header, keys[i]);
        if (!value.data) continue;
        const orb_bytes parts[] = {{(const uint8_t *)keys[i], strlen(keys[i])},
                                   {(const uint8_t *)" = ", 3},
                                   value,
                                   {(const uint8_t *)"\n", 1}};
        for (size_t part = 0; part < 4; length += parts[part++].size)
            if (length + parts[part].size <= capacity)
                memcpy(destination + length, parts[part].data, parts[part].size);
    }
    return length;
}

static orb_bytes short_text(orb_bytes header, const char *key) {
    orb_bytes text = unwrapped(orb_envi_value(header, key));
    /* 0xA0 was trimmed as a blank, but after a byte of UTF-8 it is the end of a letter. */
    if (text.size && text.data[text.size - 1] >= 0x80 && text.data + text.size < header.data + header.size)
        text.size += text.data[text.size] == 0xA0;
    return (orb_bytes){text.data, text.size < ORB_MAX_TEXT ? text.size : ORB_MAX_TEXT};
}

orb_acquisition orb_envi_acquisition(orb_bytes header) {
    return (orb_acquisition){short_text(header, "acquisition time"), short_text(header, "target")};
}
