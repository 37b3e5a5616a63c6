// Turns predictions and their targets into the figures of an Evaluation.
#pragma once

#include "train/evaluate.h"

typedef struct Scores Scores;

Scores *scores_new(Arena *arena, const Model *model, int64_t samples, int most_shown_classes);

// Whether scores_add needs the network's outputs, or only each sample's best class.
bool scores_need_outputs(const Model *model);

void scores_clear(Scores *scores);

// `sample` is its number among all the samples. Each is added on one rank.
void scores_add(Scores *scores, int64_t sample, const float *targets, const float *outputs,
                int best_class);

// Collective. Sets all but the loss.
Evaluation *scores_finish(Scores *scores, Comm *comm);
