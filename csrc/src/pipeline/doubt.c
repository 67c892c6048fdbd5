/* Confidence that falls as a pixel, or its capture, leaves what the model knows. */
#include "pipeline.h"

/* A pixel is unknown if its squared distance is 2^this times that which 1% of known pixels pass. A model that
 * corrects nothing must allow for the sky as well. */
#define UNKNOWN_MARGIN 3.0f
#define UNCORRECTED_MARGIN 5.0f
/* Of an unknown pixel, so that its likeliest class can still be told. */
#define LEAST_TRUST 0.02f

float orb_model_unknown_above(const orb_model *model) {
    const orb_novelty_head *head = &parts_of(model)->novelty;
    float margin = model->sensor.reference.size ? UNKNOWN_MARGIN : UNCORRECTED_MARGIN;
    return head->threshold + (head->distance_weight > 0 ? margin * head->distance_weight : 0);
}

static void mark_screened(const orb_smoother *smoother, size_t x) {
    size_t classes = smoother->classes;
    smoother->labels[x] = ORB_UNKNOWN;
    smoother->confidence[x] = 1 / (float)classes;
    for (size_t k = x * classes; smoother->probabilities && k < (x + 1) * classes; k++)
        smoother->probabilities[k] = smoother->confidence[x];
}

static void doubt_pixel(const orb_smoother *smoother, size_t x, float trust) {
    size_t classes = smoother->classes;
    float even = 1 / (float)classes, kept = trust > LEAST_TRUST ? trust : LEAST_TRUST;
    if (smoother->labels[x] == ORB_NO_DATA) return;
    if (trust < 0) smoother->labels[x] = ORB_UNKNOWN;
    smoother->confidence[x] = even + (smoother->confidence[x] - even) * kept;
    for (size_t k = x * classes; smoother->probabilities && k < (x + 1) * classes; k++)
        smoother->probabilities[k] = even + (smoother->probabilities[k] - even) * kept;
}

void orb_doubt_row(const orb_model *model, const orb_smoother *smoother) {
    const orb_options *options = &smoother->options;
    const float *novelty = smoother->novelty;
    float trust = options->correction ? options->correction->findings.trust : 1;
    float unknown = options->mark_unknown ? options->novel_above : orb_model_unknown_above(model);
    float known = parts_of(model)->novelty.threshold < unknown ? parts_of(model)->novelty.threshold : unknown;
    for (size_t x = 0; x < smoother->window.width; x++) {
        if (novelty && novelty[x] == novelty[x] && smoother->confidence[x] != smoother->confidence[x])
            mark_screened(smoother, x);
        else if (trust == 0 || (novelty && novelty[x] > unknown)) doubt_pixel(smoother, x, -1);
        else if (novelty && novelty[x] > known)
            doubt_pixel(smoother, x, trust * (1 - (novelty[x] - known) / (unknown - known)));
        else if (trust < 1) doubt_pixel(smoother, x, trust);
    }
}
