#include "train/start_plan.h"

#include <limits.h>
#include <string.h>

#include "base/log.h"
#include "train/fingerprint.h"
#include "train/metrics.h"
#include "train/run_files.h"
#include "train/saved_work.h"
#include "train/start_weights.h"

typedef struct {
    Arena *arena;
    const Settings *settings;
    const char *prefix, *fingerprint;
    TrainCommand command;
    SavedWork work;      // from the first epoch on
    MetricsFile metrics; // likewise
    SavedPoint best;     // likewise, or else its path is NULL; it may be all that the user kept
    SavedPoint before;   // the epoch before the first; its path is NULL if there is none
    StartPlan *plan;
} Planner;

static Error *look_around(Planner *planner) {
    Arena *arena = planner->arena;
    const char *prefix = planner->prefix, *init = planner->settings->train.init;
    StartPlan *plan = planner->plan;
    MetricsFile *metrics = &planner->metrics;
    int first = plan->first_epoch;
    TRY(saved_work_list(arena, prefix, first, &planner->work));
    TRY(metrics_read(arena, run_path(arena, prefix, ENDING_METRICS), metrics));
    for (; metrics->count && metrics->lines->epoch < first; metrics->count--)
        metrics->lines++;
    SavedPoint best = saved_point_of_best(arena, prefix);
    if (!best.damage && best.epoch >= first)
        planner->best = best;
    if (first && file_exists(run_epoch_path(arena, prefix, first - 1, ENDING_WEIGHTS))) {
        planner->before = saved_point_of_epoch(arena, prefix, first - 1);
        saved_point_verify(arena, prefix, &planner->before);
    }
    plan->init_checksum = first ? INIT_UNKNOWN : INIT_RANDOM;
    return init && !first ? start_weights_checksum(init, &plan->init_checksum) : NULL;
}

// The epochs whose records must match this command. A shell loop may have trained the others with
// other settings.
static Span epochs_to_compare(const Planner *planner) {
    const SavedPoint *best = &planner->best;
    int lowest = best->path ? best->epoch : INT_MAX, highest = best->path ? best->epoch : -1;
    for (int i = 0; i < planner->work.count + planner->metrics.count; i++) {
        int epoch = i < planner->work.count ? planner->work.points[i].epoch
                                            : planner->metrics.lines[i - planner->work.count].epoch;
        lowest = MIN(lowest, epoch);
        highest = MAX(highest, epoch);
    }
    if (planner->command.first_epoch == EPOCH_NOT_GIVEN)
        return (Span){highest, 1};
    return (Span){lowest, MAX((int64_t)planner->plan->last_epoch + 1 - lowest, 1)};
}

static bool holds(Span epochs, int epoch) {
    return epoch >= epochs.first && epoch < epochs.first + epochs.count;
}

// The furthest point within the command's own epochs that has a state, or NULL.
static const SavedPoint *latest_state(Planner *planner, Span epochs) {
    for (int i = 0; i < planner->work.count; i++) {
        SavedPoint *point = &planner->work.points[i];
        if (point->epoch >= epochs.first + epochs.count)
            continue;
        saved_point_verify(planner->arena, planner->prefix, point);
        if (point->has_state)
            return point;
    }
    return NULL;
}

static const char *change_in(const Planner *planner, const SavedPoint *point) {
    int64_t init = planner->plan->init_checksum;
    if (point->is_bare)
        return "it does not record the settings that it was trained with";
    if (!point->fingerprint)
        return NULL;
    if (init != INIT_UNKNOWN && point->init_checksum != INIT_UNKNOWN &&
        init != point->init_checksum)
        return "the starting weights (train.init) have changed";
    return fingerprint_change(planner->arena, point->fingerprint, planner->fingerprint);
}

static const char *conflict_with(const Planner *planner, Span epochs, const SavedPoint *point) {
    const char *change =
        point->path && holds(epochs, point->epoch) ? change_in(planner, point) : NULL;
    return change ? arena_format(planner->arena, "%s exists, and %s", point->path, change) : NULL;
}

// "FILE exists, and ...", or NULL if the records match.
static const char *find_change(const Planner *planner, Span epochs, const SavedPoint *latest) {
    Arena *arena = planner->arena;
    for (int i = planner->work.count - 1; i >= 0; i--) {
        const char *conflict = conflict_with(planner, epochs, &planner->work.points[i]);
        if (conflict)
            return conflict;
    }
    ShortText digest = fingerprint_digest(planner->fingerprint);
    for (int i = 0; i < planner->metrics.count; i++) {
        const MetricsLine *line = &planner->metrics.lines[i];
        if (holds(epochs, line->epoch) && strcmp(line->digest, digest.text) != 0)
            return arena_format(arena, "%s has epoch %d, which had other data or settings",
                                run_path(arena, planner->prefix, ENDING_METRICS), line->epoch);
    }
    const SavedPoint *before = &planner->before;
    const Command *command = latest ? &latest->progress.command : NULL;
    if (command && before->path && !before->damage && command->start_checksum >= 0 &&
        command->first_epoch == planner->plan->first_epoch &&
        command->start_checksum != before->checksum)
        return arena_format(arena, "%s exists, and %s has changed", latest->path, before->path);
    return conflict_with(planner, epochs, &planner->best);
}

// Whether the last epoch is on record, with the rate that this command's schedule gives it.
static bool has_followed_schedule(const Planner *planner, const Job *job) {
    const TrainSettings *train = &planner->settings->train;
    ScheduleState start = schedule_start();
    int last = planner->plan->last_epoch;
    double rate =
        schedule_rate(train, &start, last, 0, divide_up(job->train.blocks.samples, train->bunch));
    for (int i = 0; i < planner->metrics.count; i++)
        if (planner->metrics.lines[i].epoch == last)
            return fabs(metrics_figure(&planner->metrics.lines[i], "learning_rate") - rate) <=
                   1e-6 * rate;
    return false;
}

// Epochs on a longer curve are not this command's, unless they only extend its finished work.
static const char *find_longer_schedule(Planner *planner, const Job *job) {
    const TrainSettings *train = &planner->settings->train;
    if (!schedule_depends_on_epochs(train) || has_followed_schedule(planner, job))
        return NULL;
    const SavedPoint *furthest = latest_state(planner, (Span){0, INT_MAX});
    if (!furthest || furthest->progress.command.epochs <= train->epochs)
        return NULL;
    return arena_format(planner->arena,
                        "%s exists, and train.epochs, which the schedule depends on, was %d and is "
                        "now %d",
                        furthest->path, furthest->progress.command.epochs, train->epochs);
}

// More epochs extend the same work, unless the schedule depends on their number.
static bool is_same_command(const Planner *planner, const Command *saved) {
    const TrainSettings *train = &planner->settings->train;
    int first = planner->command.first_epoch;
    return (first == EPOCH_NOT_GIVEN || first == saved->first_epoch) &&
           (schedule_depends_on_epochs(train) ? train->epochs == saved->epochs
                                              : train->epochs >= saved->epochs);
}

// Whether a later command of a shell loop has gone on from this one's last epoch, which `keep` has
// since removed.
static bool is_overtaken(Planner *planner) {
    int last = planner->plan->last_epoch;
    bool was_finished = false;
    for (int i = 0; i < planner->metrics.count; i++)
        was_finished |= planner->metrics.lines[i].epoch == last;
    const SavedPoint *later = was_finished ? latest_state(planner, (Span){0, INT_MAX}) : NULL;
    return later && later->progress.command.first_epoch > last;
}

static bool is_own_work(Planner *planner, const SavedPoint *latest) {
    return latest ? is_same_command(planner, &latest->progress.command) : is_overtaken(planner);
}

static void start_from(StartPlan *plan, const SavedPoint *point) {
    plan->source = point->source;
    plan->source_epoch = point->epoch;
    plan->has_state = point->has_state;
    plan->progress = point->progress;
    plan->init_checksum = point->init_checksum;
}

static Error *resume_own_work(Planner *planner) {
    StartPlan *plan = planner->plan;
    const SavedPoint *chosen = NULL;
    for (int i = 0; i < planner->work.count; i++) {
        SavedPoint *point = &planner->work.points[i];
        if (chosen && (chosen->epoch <= plan->last_epoch || point->epoch < plan->last_epoch))
            break;
        saved_point_verify(planner->arena, planner->prefix, point);
        if (point->damage && point->damage->status == EXIT_USAGE)
            return error_usage("%s", point->damage->message);
        if (point->damage)
            log_warning("%s, so epoch %d is passed over", point->damage->message, point->epoch);
        else
            chosen = point;
        if (chosen && chosen->source == FROM_EPOCH)
            break;
    }
    if (!chosen)
        return NULL;
    if (chosen->source != FROM_EPOCH && chosen->epoch > plan->last_epoch)
        return error_usage("%s is already in epoch %d, and epoch %d was not saved; raise epochs to "
                           "go on, or add --overwrite to train again",
                           chosen->path, chosen->epoch, plan->last_epoch);
    start_from(plan, chosen);
    plan->resumes = true;
    plan->has_later_work = planner->work.points->source != FROM_EPOCH &&
                           planner->work.points->epoch > plan->last_epoch;
    plan->is_done = plan->progress.epoch > plan->last_epoch || plan->progress.schedule.finished;
    return NULL;
}

static Error *start_new_work(Planner *planner) {
    StartPlan *plan = planner->plan;
    const SavedPoint *before = &planner->before;
    int first = plan->first_epoch;
    plan->progress = (Progress){.schedule = schedule_start()};
    if (!first)
        return NULL;
    if (!before->path)
        return error_new(
            "epoch %d starts from %s, which does not exist; leave N out to go on from "
            "where the run stands",
            first, run_epoch_path(planner->arena, planner->prefix, first - 1, ENDING_WEIGHTS));
    if (before->damage)
        return error_new("%s; give a lower N to train epoch %d again", before->damage->message,
                         first - 1);
    start_from(plan, before);
    plan->progress.schedule.finished = false;
    return NULL;
}

Error *start_plan_make(const Job *job, TrainCommand command, const char *fingerprint,
                       StartPlan *plan) {
    SCOPED_ARENA(scratch);
    const Settings *settings = job->settings;
    int first = MAX(command.first_epoch, 0), epochs = settings->train.epochs;
    *plan = (StartPlan){.first_epoch = first, .last_epoch = MAX(first, epochs - 1)};
    Planner planner = {&scratch,    settings, settings->output.prefix,
                       fingerprint, command,  .plan = plan};
    TRY(look_around(&planner));
    Span compared = epochs_to_compare(&planner);
    const SavedPoint *latest = latest_state(&planner, compared);
    const char *change = find_change(&planner, compared, latest);
    change = change ? change : find_longer_schedule(&planner, job);
    if (change && !command.overwrite)
        return error_usage("%s. Add --overwrite to replace the results from epoch %d on, or set "
                           "another output.prefix to keep them",
                           change, first);
    plan->discards = command.overwrite && (change || !is_own_work(&planner, latest));

    Command own = {first, epochs,
                   planner.before.path && !planner.before.damage ? (int64_t)planner.before.checksum
                                                                 : -1};
    if (command.first_epoch == EPOCH_NOT_GIVEN && latest && !plan->discards) {
        own.first_epoch = latest->progress.command.first_epoch;
        own.start_checksum = latest->progress.command.start_checksum;
        plan->last_epoch = MAX(plan->last_epoch, own.first_epoch);
    }
    if (!plan->discards)
        TRY(resume_own_work(&planner));
    if (!plan->resumes)
        TRY(start_new_work(&planner));
    plan->progress.command = own;
    return NULL;
}

const char *start_plan_weights(Arena *arena, const Settings *settings, const StartPlan *plan) {
    const char *prefix = settings->output.prefix;
    switch (plan->source) {
    case FROM_INIT:
        return settings->train.init;
    case FROM_EPOCH:
        return run_epoch_path(arena, prefix, plan->source_epoch, ENDING_WEIGHTS);
    case FROM_CHECKPOINT:
        return run_path(arena, prefix, ENDING_CHECKPOINT);
    default:
        return run_path(arena, prefix, ENDING_PREVIOUS_CHECKPOINT);
    }
}

const char *start_plan_state(Arena *arena, const Settings *settings, const StartPlan *plan) {
    if (!plan->has_state)
        return NULL;
    if (plan->source != FROM_EPOCH)
        return start_plan_weights(arena, settings, plan);
    return run_epoch_path(arena, settings->output.prefix, plan->source_epoch, ENDING_STATE);
}
