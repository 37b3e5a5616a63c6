#include "optim/schedule.h"

// Once it has begun to decay the rate, newbob ends at this share of its threshold, as in Kaldi.
static const double NEWBOB_FINAL_SHARE = 0.1;

bool schedule_depends_on_epochs(const TrainSettings *train) {
    return train->schedule == SCHEDULE_COSINE;
}

double schedule_rate(const TrainSettings *train, const ScheduleState *state, int epoch,
                     int64_t bunch, int64_t bunches) {
    double time = epoch + (double)bunch / (double)bunches, factor = 1;
    switch (train->schedule) {
    case SCHEDULE_CONSTANT:
        break;
    case SCHEDULE_COSINE:
        if (time > train->warmup)
            factor = (1 + cos(M_PI * (time - train->warmup) / (train->epochs - train->warmup))) / 2;
        break;
    case SCHEDULE_STEP:
        factor = pow(train->decay, floor((double)epoch / train->decay_every));
        break;
    case SCHEDULE_EXPONENTIAL:
        factor = pow(train->decay, epoch);
        break;
    case SCHEDULE_NEWBOB:
        factor = pow(train->decay, state->decays);
        break;
    }
    if (time < train->warmup)
        factor *= fmin(1, (time + 1 / (double)bunches) / train->warmup);
    return train->learning_rate * factor;
}

const char *schedule_judge(const TrainSettings *train, ScheduleState *state, int epoch,
                           double loss) {
    double gain = isfinite(state->best_loss) ? 1 - loss / state->best_loss : 1;
    state->epochs_since_best = loss < state->best_loss ? 0 : state->epochs_since_best + 1;
    state->best_loss = fmin(state->best_loss, loss);
    const char *reason = NULL;
    if (train->patience && state->epochs_since_best >= train->patience)
        reason = "the validation loss has stopped falling";
    if (train->schedule == SCHEDULE_NEWBOB && epoch + 1 > train->warmup) {
        if (state->decays && gain < NEWBOB_FINAL_SHARE * train->newbob_threshold)
            reason = "lower rates no longer help";
        else if (state->decays || gain < train->newbob_threshold)
            state->decays++;
    }
    state->finished = reason != NULL;
    return reason;
}
