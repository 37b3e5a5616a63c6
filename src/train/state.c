#include "train/state.h"

#include <limits.h>

#include "model/parameter_tensors.h"

static const char *const SUM_PREFIXES[SUM_COUNT] = {"velocity_", "square_"};
static const int64_t LARGEST_EXACT = (int64_t)1 << 53;

typedef enum { FIELD_BOOL, FIELD_INT, FIELD_INT64, FIELD_DOUBLE } FieldType;

// Each field of a Progress is a number of its own in the file.
static const struct {
    const char *name;
    size_t offset;
    FieldType type;
    int least;
} FIELDS[] = {
    {"next_epoch", offsetof(Progress, epoch), FIELD_INT, 0},
    {"next_bunch", offsetof(Progress, bunch), FIELD_INT64, 0},
    {"updates", offsetof(Progress, updates), FIELD_INT64, 0},
    {"epoch_loss", offsetof(Progress, loss), FIELD_DOUBLE, 0},
    {"epoch_hits", offsetof(Progress, hits), FIELD_DOUBLE, 0},
    {"epoch_weight", offsetof(Progress, weight), FIELD_DOUBLE, 0},
    {"epoch_seconds", offsetof(Progress, seconds), FIELD_DOUBLE, 0},
    {"best_loss", offsetof(Progress, schedule.best_loss), FIELD_DOUBLE, 0},
    {"epochs_since_best", offsetof(Progress, schedule.epochs_since_best), FIELD_INT, 0},
    {"decays", offsetof(Progress, schedule.decays), FIELD_INT, 0},
    {"finished", offsetof(Progress, schedule.finished), FIELD_BOOL, 0},
    {"command_first_epoch", offsetof(Progress, command.first_epoch), FIELD_INT, 0},
    {"command_epochs", offsetof(Progress, command.epochs), FIELD_INT, 0},
    {"command_start_checksum", offsetof(Progress, command.start_checksum), FIELD_INT64, -1},
};

static double field_value(const void *field, FieldType type) {
    switch (type) {
    case FIELD_BOOL:
        return *(const bool *)field;
    case FIELD_INT:
        return *(const int *)field;
    case FIELD_INT64:
        return (double)*(const int64_t *)field;
    default:
        return *(const double *)field;
    }
}

Error *state_read_progress(const Archive *archive, Progress *progress) {
    for (int i = 0; i < COUNT_OF(FIELDS); i++) {
        void *field = (char *)progress + FIELDS[i].offset;
        FieldType type = FIELDS[i].type;
        if (type == FIELD_DOUBLE) {
            TRY(archive_read_number(archive, FIELDS[i].name, field));
            continue;
        }
        int64_t value;
        TRY(archive_read_integer(archive, FIELDS[i].name, FIELDS[i].least,
                                 type == FIELD_INT64 ? LARGEST_EXACT : INT_MAX - 1, &value));
        if (type == FIELD_BOOL)
            *(bool *)field = value;
        else if (type == FIELD_INT)
            *(int *)field = (int)value;
        else
            *(int64_t *)field = value;
    }
    return NULL;
}

// Adam and AdamW keep the same sums.
static double sums_kind(const Optimizer *optimizer) {
    return optimizer->rule.kind == OPTIMIZER_ADAMW ? OPTIMIZER_ADAM : optimizer->rule.kind;
}

// The network's gradients hold one of the sums at a time.
typedef struct {
    Parallel *parallel;
    OptimizerSum sum, *exported;
    TensorSource from_gradients;
} SumSource;

static Error *fetch_sum(const void *context, Span runs, float *values) {
    const SumSource *source = context;
    if (*source->exported != source->sum)
        source->parallel->export_sum(source->parallel, source->sum);
    *source->exported = source->sum;
    return source->from_gradients.fetch(source->from_gradients.context, runs, values);
}

static bool has_sum(const Parallel *parallel, const Parameter *parameter, OptimizerSum sum) {
    return parallel->optimizer->sums[sum] && parameter->learns;
}

void state_add_tensors(Arena *arena, TensorList *list, const Progress *progress,
                       Parallel *parallel) {
    const Network *network = parallel->network;
    for (int i = 0; i < COUNT_OF(FIELDS); i++)
        tensors_add_number(arena, list, FIELDS[i].name,
                           field_value((const char *)progress + FIELDS[i].offset, FIELDS[i].type));
    tensors_add_number(arena, list, "optimizer", sums_kind(parallel->optimizer));
    OptimizerSum none = SUM_COUNT, *exported = arena_copy(arena, &none, sizeof none);
    for (OptimizerSum sum = 0; sum < SUM_COUNT; sum++) {
        for (int i = 0; i < network->parameter_count; i++) {
            if (!has_sum(parallel, network->parameters[i], sum))
                continue;
            parameter_add_source(arena, list, network, network->parameters[i], network->gradients,
                                 SUM_PREFIXES[sum], NULL);
            TensorSource *source = &list->items[list->count - 1].source;
            SumSource context = {parallel, sum, exported, *source};
            source->fetch = fetch_sum;
            source->context = arena_copy(arena, &context, sizeof context);
        }
    }
    if (parallel->add_state)
        parallel->add_state(parallel, arena, list);
}

double state_copy_bytes(const Parallel *parallel) {
    const Network *network = parallel->network;
    double count = (double)network->value_count;
    for (OptimizerSum sum = 0; sum < SUM_COUNT; sum++)
        count += parallel->optimizer->sums[sum] ? (double)network->gradient_count : 0;
    return count * sizeof(float);
}

void state_add_weights_checksum(Arena *arena, TensorList *list, uint32_t checksum) {
    tensors_add_number(arena, list, "weights_checksum", checksum);
}

bool state_belongs_to(const Archive *state, uint32_t weights_checksum) {
    double checksum = -1;
    error_free(archive_read_number(state, "weights_checksum", &checksum));
    return checksum == weights_checksum;
}

static bool has_all_sums(const Archive *archive, const Parallel *parallel) {
    const Network *network = parallel->network;
    for (OptimizerSum sum = 0; sum < SUM_COUNT; sum++)
        for (int i = 0; i < network->parameter_count; i++)
            if (has_sum(parallel, network->parameters[i], sum) &&
                !parameter_is_stored(archive, network->parameters[i], SUM_PREFIXES[sum]))
                return false;
    return true;
}

static Error *load_sum(const Archive *archive, const Parallel *parallel, OptimizerSum sum) {
    SCOPED_ARENA(scratch);
    const Network *network = parallel->network;
    for (int i = 0; i < network->parameter_count; i++) {
        const Parameter *parameter = network->parameters[i];
        StoredTensor tensor;
        if (!parameter->learns)
            continue;
        TRY(parameter_find_tensor(&scratch, archive, parameter, SUM_PREFIXES[sum], &tensor));
        TRY(parameter_upload(network, parameter, network->gradients, tensor.read, tensor.context));
    }
    optimizer_import(parallel->optimizer, sum, network->gradients);
    return NULL;
}

Error *state_load_sums(const Archive *archive, Parallel *parallel, bool *taken) {
    double kind;
    TRY(archive_read_number(archive, "optimizer", &kind));
    *taken = kind == sums_kind(parallel->optimizer) && has_all_sums(archive, parallel);
    if (!*taken)
        return NULL;
    for (OptimizerSum sum = 0; sum < SUM_COUNT; sum++)
        if (parallel->optimizer->sums[sum])
            TRY(load_sum(archive, parallel, sum));
    return parallel->load_state ? parallel->load_state(parallel, archive) : NULL;
}
