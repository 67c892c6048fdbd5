/* The model-image parser. The kernels trust whatever passes here. See docs/formats/model-image.md. */
#include "model.h"

#include "../spatial/settings.h"
#include "reference.h"

/* Magnitudes are bounded both ways, so that arithmetic meets no infinity and no denormal. */
static bool is_tame(float value, float least, float most) {
    return (bits_of(value) & INT32_MAX) == 0 || within(value, least, most) || within(-value, least, most);
}

static const float *read_floats(orb_reader *reader, uint32_t count, float least, float most) {
    const float *values = orb_read_array(reader, count, 4);
    for (uint32_t i = 0; values && i < count; i++) reader->failed |= !is_tame(values[i], least, most);
    return values;
}

static float read_parameter(orb_reader *reader) {
    const float *value = read_floats(reader, 1, 1e-9f, 1e9f);
    return value ? *value : 0;
}

static bool read_shape(orb_model *model, orb_model_parts *parts, orb_reader section) {
    orb_read_into(&section, model->id, sizeof model->id);
    parts->test_seed = orb_read_unsigned(&section, 4);
    parts->test_hash = orb_read_unsigned(&section, 4);
    model->bands = orb_read_unsigned(&section, 2);
    model->classes = orb_read_unsigned(&section, 1);
    parts->layer_count = orb_read_unsigned(&section, 1);
    model->radius_count = orb_read_unsigned(&section, 1);
    for (uint32_t i = 0; i < ORB_MAX_RADII; i++) {
        model->radii[i] = orb_read_unsigned(&section, 1);
        if (model->radii[i] > ORB_MAX_RADIUS) return false;
        if (i < model->radius_count) parts->reach = larger(parts->reach, model->radii[i]);
    }
    parts->input_limit = (float)orb_read_unsigned(&section, 2);
    model->has_nodata = orb_read_unsigned(&section, 2) != 0;
    model->nodata = orb_read_float(&section);
    parts->band_centres = read_floats(&section, model->bands, 1e-30f, 1e30f);
    parts->band_scales = read_floats(&section, model->bands, 1e-30f, 1e30f);
    parts->logit_scales = read_floats(&section, model->classes, 1e-20f, 1e20f);
    return read_exactly(&section) && model->bands >= 1 && model->bands <= ORB_MAX_BANDS &&
           model->classes >= 2 && model->classes <= ORB_MAX_CLASSES &&
           parts->layer_count >= (model->radius_count ? 2u : 1u) && parts->layer_count <= ORB_MAX_LAYERS &&
           model->radius_count <= ORB_MAX_RADII && within(parts->input_limit, 1, INT16_MAX);
}

static bool read_smoothing(orb_smoothing *smoothing, orb_reader section) {
    smoothing->factor = (orb_factor)orb_read_unsigned(&section, 1);
    smoothing->sweeps = orb_read_unsigned(&section, 3);
    for (int i = 0; i < 6; i++) smoothing->table[i] = orb_read_float(&section);
    smoothing->strength = orb_read_float(&section);
    smoothing->error_rate = orb_read_float(&section);
    smoothing->temperature = orb_read_float(&section);
    return read_exactly(&section) && orb_smoothing_is_valid(smoothing);
}

static orb_layer_input output_of(const orb_layer *layer, uint32_t copies) {
    return (orb_layer_input){layer->outputs * copies, layer->relu ? 0 : INT16_MIN, INT16_MAX};
}

static orb_layer_input input_of(const orb_model *model, const orb_model_parts *parts, uint32_t index) {
    int32_t limit = (int32_t)parts->input_limit;
    if (index == 0) return (orb_layer_input){model->bands, -limit, limit};
    return output_of(&parts->layers[index - 1], index == 1 ? 1 + model->radius_count : 1);
}

static orb_status read_novelty(orb_model *model, orb_model_parts *parts, orb_reader *sections) {
    orb_novelty_head *head = &parts->novelty;
    if (parts->layer_count < 2) return ORB_MALFORMED;
    orb_reader section = orb_read_section(sections, "NOVL");
    orb_status status = orb_read_layer(model, &head->whitening, sections, input_of(model, parts, 1));
    if (status != ORB_OK) return status;
    head->step = read_parameter(&section);
    head->distance_weight = read_parameter(&section);
    head->doubt_weight = read_parameter(&section);
    head->doubt_floor = read_parameter(&section);
    head->bias = read_parameter(&section);
    head->threshold = read_parameter(&section);
    head->centre_count = orb_read_unsigned(&section, 4);
    if (head->centre_count > ORB_MAX_UNITS) return ORB_MALFORMED;
    uint32_t values = head->centre_count * head->whitening.outputs;
    head->centres = orb_read_array(&section, values, 2);
    if (!read_exactly(&section) || head->doubt_floor <= 0) return ORB_MALFORMED;
    for (uint32_t i = 0; i < values; i++) model->weight_count += head->centres[i] != 0;
    return values ? ORB_OK
                  : orb_read_layer(model, &head->distances, sections, output_of(&head->whitening, 1));
}

static orb_status read_screen(orb_model *model, orb_model_parts *parts, orb_reader *sections) {
    orb_reader section = orb_read_section(sections, "SCRN");
    orb_layer_input input = input_of(model, parts, 0);
    orb_status status = read_exactly(&section) && parts->novelty.whitening.outputs ? ORB_OK : ORB_MALFORMED;
    for (size_t i = 0; status == ORB_OK && i < SCREEN_LAYERS; i++) {
        status = orb_read_layer(model, parts->screen + i, sections, input);
        input = output_of(parts->screen + i, 1);
    }
    return status == ORB_OK && input.count != 1 ? ORB_MALFORMED : status;
}

static orb_status read_sections(orb_model *model, orb_model_parts *parts, orb_reader *sections) {
    if (!read_shape(model, parts, orb_read_section(sections, "SHAP"))) return ORB_MALFORMED;
    if (!read_smoothing(&model->smoothing, orb_read_section(sections, "SMOO"))) return ORB_MALFORMED;
    orb_reader rare = orb_optional_section(model->image, "rare");
    for (size_t i = 0; i < sizeof model->smoothing.rare; i++)
        model->smoothing.rare[i] = (uint8_t)orb_read_unsigned(&rare, 1);
    for (uint32_t i = 0; i < parts->layer_count; i++) {
        orb_status status = orb_read_layer(model, &parts->layers[i], sections, input_of(model, parts, i));
        if (status != ORB_OK) return status;
    }
    if (parts->layers[parts->layer_count - 1].outputs != model->classes) return ORB_MALFORMED;
    if (orb_next_section_is(sections, "FEAT")) {
        orb_reader section = orb_read_section(sections, "FEAT");
        parts->feature_steps = read_floats(&section, parts->layers[0].outputs, 1e-30f, 1e30f);
        if (!read_exactly(&section) || parts->layer_count < 2) return ORB_MALFORMED;
    }
    orb_status status = orb_next_section_is(sections, "NOVL") ? read_novelty(model, parts, sections) : ORB_OK;
    if (status == ORB_OK && orb_next_section_is(sections, "SCRN"))
        status = read_screen(model, parts, sections);
    if (status != ORB_OK) return status;
    if ((parts->takes_logarithms = orb_next_section_is(sections, "LOGS"))) {
        orb_reader section = orb_read_section(sections, "LOGS");
        if (!read_exactly(&section) || parts->input_limit != INT16_MAX) return ORB_MALFORMED;
    }
    model->notes = rest_of(orb_read_section(sections, "NOTE"));
    model->legend = rest_of(orb_read_section(sections, "LGND"));
    return read_exactly(sections) ? ORB_OK : ORB_MALFORMED;
}

/* An image of version 1 has neither section. */
static bool read_sensor(orb_model *model) {
    orb_sensor *sensor = &model->sensor;
    orb_reader bands = orb_optional_section(model->image, "band");
    *sensor = (orb_sensor){.count = model->bands, .has_nodata = model->has_nodata, .nodata = model->nodata};
    if (!bands.failed) {
        sensor->bands = orb_read_array(&bands, model->bands, sizeof(orb_band));
        if (!read_exactly(&bands)) return false;
    }
    sensor->reference = rest_of(orb_optional_section(model->image, "refe"));
    return !sensor->reference.size ||
           orb_read_reference(&(orb_reference){0}, sensor->reference, model->bands);
}

orb_status orb_model_open(orb_model *model, const void *image, size_t image_bytes) {
    memset(model, 0, sizeof *model);
    if ((uintptr_t)image % 4 != 0) return ORB_MISALIGNED;
    orb_reader sections;
    orb_status status = orb_container_open(&sections, image, image_bytes, "ORBM", ORB_MODEL_VERSION);
    model->image = (orb_bytes){image, image_bytes};
    orb_model_parts parts = {0};
    if (status == ORB_OK) status = read_sections(model, &parts, &sections);
    if (status == ORB_OK && !read_sensor(model)) status = ORB_MALFORMED;
    if (status == ORB_OK) memcpy(model->opaque, &parts, sizeof parts);
    else memset(model, 0, sizeof *model);
    return status;
}

bool orb_model_has_novelty(const orb_model *model) { return parts_of(model)->novelty.whitening.outputs != 0; }

uint32_t orb_model_layer_width(const orb_model *model, uint32_t layer) {
    return layer < parts_of(model)->layer_count ? parts_of(model)->layers[layer].outputs : 0;
}
