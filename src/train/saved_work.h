// The points from which a run can go on: its saved epochs and its checkpoints.
#pragma once

#include "train/start_plan.h"

typedef struct {
    StartSource source;
    const char *path;
    int epoch;         // that it ends, or lies in
    Progress progress; // its epoch and bunch are always set, the rest if has_state
    bool is_bare;
    const char *fingerprint; // NULL if it is bare or cannot be read
    int64_t init_checksum;
    int recorded_epoch; // in the file, which may have been renamed since
    Error *damage;      // the arena owns it
    bool is_verified, has_state;
    uint32_t checksum;
} SavedPoint;

typedef struct {
    SavedPoint *points; // the furthest first
    int count;
} SavedWork;

// Lists what there is from `first_epoch` on. Of saved epochs it reads only the headers.
Error *saved_work_list(Arena *arena, const char *prefix, int first_epoch,
                       SavedWork *work) MUST_CHECK;

// One saved epoch, whose file exists.
SavedPoint saved_point_of_epoch(Arena *arena, const char *prefix, int epoch);

// The best model. It is a result, but no point to go on from. If it is missing, that is its damage.
SavedPoint saved_point_of_best(Arena *arena, const char *prefix);

// Checks all its bytes and reads its state, or else sets `damage`. A state that is missing, or that
// belongs to other weights, is no damage.
void saved_point_verify(Arena *arena, const char *prefix, SavedPoint *point);
