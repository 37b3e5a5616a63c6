// What model averaging adds to a saved state. In the middle of an epoch that includes each rank's
// own model and sums, so a run can stop within a block and still resume exactly.
#include <limits.h>

#include "model/parameter_tensors.h"
#include "parallel/average.h"

// A buffer that is laid out like the start of the network's values.
typedef struct {
    const char *prefix;
    float *flat; // NULL if there is nothing to save
    size_t count;
    bool is_own; // each rank has its own
} Kept;

enum { KEPT_COUNT = 5 };

static void list_kept(const Average *average, Kept *list) {
    const Network *network = average->parallel.network;
    float *const *sums = average->parallel.optimizer->sums;
    bool within = average->is_in_block, drifted = average->has_drifted;
    list[0] = (Kept){"change_", average->momentum > 0 ? average->change : NULL,
                     network->learning_count, false};
    list[1] = (Kept){"common_", within ? average->common : NULL, network->changing_count, false};
    list[2] = (Kept){"own_", within ? network->values : NULL, network->changing_count, true};
    list[3] =
        (Kept){"own_velocity_", drifted ? sums[SUM_VELOCITY] : NULL, network->gradient_count, true};
    list[4] =
        (Kept){"own_square_", drifted ? sums[SUM_SQUARE] : NULL, network->gradient_count, true};
}

static bool keeps(Kept kept, const Parameter *parameter) {
    return kept.flat && parameter->offset < kept.count;
}

void average_add_state(Parallel *parallel, Arena *arena, TensorList *list) {
    const Average *average = (Average *)parallel;
    const Network *network = parallel->network;
    Comm *world = average->world;
    if (average->has_drifted) {
        double *weights = ARENA_NEW(arena, double, world->size);
        weights[world->rank] = average->block_weight;
        comm_gather_each(world, weights, sizeof *weights);
        tensors_add_number(arena, list, "block_is_open", average->is_in_block);
        ARENA_PUSH(arena, list->items, list->count,
                   (Tensor){"block_shares", TENSOR_F64, 1, world->size, .values = weights});
    }
    Kept kept[KEPT_COUNT];
    list_kept(average, kept);
    for (int k = 0; k < KEPT_COUNT; k++)
        for (int i = 0; i < network->parameter_count; i++)
            if (keeps(kept[k], network->parameters[i]))
                parameter_add_source(arena, list, network, network->parameters[i], kept[k].flat,
                                     kept[k].prefix, kept[k].is_own ? world : NULL);
}

// A rank goes on from the mean of the saved ranks that it inherits: just itself, if their number is
// the same.
typedef struct {
    int ranks;      // that were saved
    double *shares; // of each in the mean
    StoredTensor copies;
} Inheritance;

static Error *read_mean(const void *context, int first, int count, float *values) {
    SCOPED_ARENA(scratch);
    const Inheritance *from = context;
    size_t size = (size_t)count * from->copies.cols;
    float *copy = ARENA_NEW(&scratch, float, size);
    bool is_first = true;
    for (int rank = 0; rank < from->ranks; rank++) {
        float share = (float)from->shares[rank];
        if (share == 0)
            continue;
        TRY(from->copies.read(from->copies.context,
                              rank * (from->copies.rows / from->ranks) + first, count, copy));
        for (size_t i = 0; i < size; i++)
            values[i] = is_first ? share * copy[i] : values[i] + share * copy[i];
        is_first = false;
    }
    return NULL;
}

static Error *inherit_block(Arena *arena, Average *average, const Archive *archive,
                            Inheritance *from) {
    const Tensor *saved = archive_find(archive, "block_shares");
    if (!saved || !tensor_size(saved))
        return NULL;
    int64_t is_open;
    int ranks = from->ranks = (int)MIN(tensor_size(saved), INT_MAX), own = average->world->rank;
    double *weights = ARENA_NEW(arena, double, ranks), total = 0;
    TRY(archive_read_integer(archive, "block_is_open", 0, 1, &is_open));
    TRY(archive_read_numbers(archive, saved->name, ranks, weights));
    from->shares = ARENA_NEW(arena, double, ranks);
    for (int rank = own; rank < ranks; rank += average->world->size)
        total += weights[rank];
    for (int rank = own; rank < ranks && total > 0; rank += average->world->size)
        from->shares[rank] = weights[rank] / total;
    if (!(total > 0))
        from->shares[own % ranks] = 1;
    average->block_weight = total;
    average->is_in_block = is_open;
    average->has_drifted = true;
    return NULL;
}

static Error *load_kept(const Archive *archive, const Network *network, const Parameter *parameter,
                        Kept kept, Inheritance from) {
    SCOPED_ARENA(scratch);
    TRY(parameter_find_copies(&scratch, archive, parameter, kept.prefix,
                              kept.is_own ? from.ranks : 1, &from.copies));
    return parameter_upload(network, parameter, kept.flat,
                            kept.is_own ? read_mean : from.copies.read,
                            kept.is_own ? &from : from.copies.context);
}

Error *average_load_state(Parallel *parallel, const Archive *archive) {
    SCOPED_ARENA(scratch);
    Average *average = (Average *)parallel;
    const Network *network = parallel->network;
    Inheritance from = {0};
    TRY(inherit_block(&scratch, average, archive, &from));
    Kept kept[KEPT_COUNT];
    list_kept(average, kept);
    for (int k = 0; k < KEPT_COUNT; k++) {
        for (int i = 0; i < network->parameter_count; i++) {
            const Parameter *parameter = network->parameters[i];
            // A state that was saved without block momentum has no last change.
            if (keeps(kept[k], parameter) &&
                (kept[k].flat != average->change ||
                 parameter_is_stored(archive, parameter, kept[k].prefix)))
                TRY(load_kept(archive, network, parameter, kept[k], from));
        }
    }
    return NULL;
}
