#include "train/saved_work.h"

#include <stdlib.h>

#include "base/log.h"
#include "train/run_files.h"

static void free_error(void *error) {
    error_free(error);
}

static void note_damage(Arena *arena, SavedPoint *point, Error *damage) {
    if (damage)
        arena_defer(arena, free_error, point->damage = damage);
}

// The files are closed again, since a run may have more of them than a process may hold open.
static Error *peek(Arena *arena, SavedPoint *point) {
    SCOPED_ARENA(scratch);
    ModelFile *file;
    TRY(model_file_peek(&scratch, point->path, &file));
    point->is_bare = file->is_bare;
    if (!file->is_bare) {
        point->fingerprint = arena_format(arena, "%s", file->provenance.fingerprint);
        point->init_checksum = file->provenance.init_checksum;
        point->recorded_epoch = file->provenance.epoch;
    }
    return NULL;
}

SavedPoint saved_point_of_epoch(Arena *arena, const char *prefix, int epoch) {
    SavedPoint point = {FROM_EPOCH, run_epoch_path(arena, prefix, epoch, ENDING_WEIGHTS), epoch,
                        .progress = {.epoch = epoch + 1, .schedule = schedule_start()},
                        .init_checksum = INIT_UNKNOWN};
    note_damage(arena, &point, peek(arena, &point));
    return point;
}

SavedPoint saved_point_of_best(Arena *arena, const char *prefix) {
    SavedPoint point = {.path = run_path(arena, prefix, ENDING_BEST)};
    note_damage(arena, &point, peek(arena, &point));
    point.epoch = point.recorded_epoch;
    return point;
}

static Error *read_state(const char *prefix, SavedPoint *point) {
    SCOPED_ARENA(scratch);
    Archive *state;
    TRY(archive_open(&scratch, point->path, &state));
    TRY(archive_verify(state));
    point->checksum = state->checksum;
    if (point->source == FROM_EPOCH) {
        const char *path = run_epoch_path(&scratch, prefix, point->epoch, ENDING_STATE);
        if (!file_exists(path))
            return NULL;
        TRY(archive_open(&scratch, path, &state));
        TRY(archive_verify(state));
        if (!archive_find(state, "checksum"))
            return error_new("%s is cut off before its checksum", path);
        if (!state_belongs_to(state, point->checksum))
            return NULL;
    }
    TRY(state_read_progress(state, &point->progress));
    point->has_state = true;
    if (point->source == FROM_EPOCH) // the pair may have been renamed
        point->progress.epoch = point->epoch + 1;
    return NULL;
}

void saved_point_verify(Arena *arena, const char *prefix, SavedPoint *point) {
    if (!point->damage && !point->is_verified)
        note_damage(arena, point, read_state(prefix, point));
    point->is_verified = true;
}

static Error *add_checkpoint(Arena *arena, const char *prefix, int first_epoch, StartSource source,
                             const char *ending, SavedWork *work) {
    SavedPoint point = {source, .path = run_path(arena, prefix, ending)};
    if (!file_exists(point.path))
        return NULL;
    note_damage(arena, &point, peek(arena, &point));
    saved_point_verify(arena, prefix, &point);
    point.epoch = point.progress.epoch;
    if (point.damage && point.damage->status == EXIT_USAGE) // a newer release's work is not lost
        return error_usage("%s", point.damage->message);
    if (point.damage)
        log_warning("%s, so it is passed over", point.damage->message);
    else if (point.epoch >= first_epoch)
        ARENA_PUSH(arena, work->points, work->count, point);
    return NULL;
}

static int furthest_first(const void *left, const void *right) {
    const SavedPoint *a = left, *b = right;
    if (a->progress.epoch != b->progress.epoch)
        return b->progress.epoch - a->progress.epoch;
    if (a->progress.bunch != b->progress.bunch)
        return b->progress.bunch > a->progress.bunch ? 1 : -1;
    return (int)a->source - (int)b->source;
}

Error *saved_work_list(Arena *arena, const char *prefix, int first_epoch, SavedWork *work) {
    EpochList epochs;
    *work = (SavedWork){0};
    TRY(run_list_epochs(arena, prefix, ENDING_WEIGHTS, &epochs));
    for (int i = 0; i < epochs.count; i++)
        if (epochs.items[i] >= first_epoch)
            ARENA_PUSH(arena, work->points, work->count,
                       saved_point_of_epoch(arena, prefix, epochs.items[i]));
    TRY(add_checkpoint(arena, prefix, first_epoch, FROM_CHECKPOINT, ENDING_CHECKPOINT, work));
    TRY(add_checkpoint(arena, prefix, first_epoch, FROM_PREVIOUS_CHECKPOINT,
                       ENDING_PREVIOUS_CHECKPOINT, work));
    if (work->count)
        qsort(work->points, (size_t)work->count, sizeof(SavedPoint), furthest_first);
    return NULL;
}
