/* Confidence that falls as a pixel, or its capture, leaves what the model knows. */
#ifndef ORB_DOUBT_H
#define ORB_DOUBT_H

#include "../spatial/smoother.h"

/* What stands for the score of a pixel that fails the screen: well past any that the model knows. */
float orb_screened_novelty(const orb_model *model);

/* Draws the row that the smoother has just finished towards even odds, and marks its unknown pixels. */
void orb_doubt_row(const orb_model *model, const orb_smoother *smoother);

#endif
