#include "data/coding.h"

#include "base/floats.h"
#include "data/io/grid.h"

ALSO_FOR_AVX2 static bool all_within(const float *values, size_t count, float least, float most) {
    return floats_are_within(values, count, least, most);
}

static Error *located(const Dataset *dataset, int64_t frame, int column, Error *error) {
    SCOPED_ARENA(scratch);
    return error_wrap(error, "%s", dataset_locate(&scratch, dataset, frame, column));
}

static Error *code_features(const Coding *coding, const Dataset *dataset, Span frames,
                            float *values) {
    size_t width = (size_t)dataset->width, count = (size_t)frames.count * width;
    if (all_within(values, count, -FLT_MAX, FLT_MAX))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        if (isfinite(values[i]))
            continue;
        if (!dataset->has_gaps || !isnan(values[i]))
            return located(dataset, frames.first + (int64_t)(i / width), (int)(i % width),
                           error_new("the value is %s; features must be finite numbers",
                                     isnan(values[i]) ? "NaN" : "infinite"));
        if (coding->fill)
            values[i] = coding->fill[i % width];
    }
    return NULL;
}

static Error *check_target(const Coding *coding, const Dataset *dataset, float target) {
    if (!isfinite(target))
        return error_new("the label is %s", isnan(target) ? "NaN" : "infinite");
    if (coding->targets == TARGETS_BINARY && (target < 0 || target > 1))
        return error_new("the label is %g, but binary_cross_entropy needs labels from 0 to 1",
                         target);
    if (coding->targets != TARGETS_CLASSES)
        return NULL;
    if (target >= 0 && target < (float)coding->classes && target == (float)(int)target)
        return NULL;
    if (target != floorf(target))
        return error_new("the label %g is not a class number; for regression, set "
                         "loss = squared_error under [net]",
                         target);
    const char *advice = target < 0 ? "labels count from 0"
                         : dataset->labels_are_kaldi
                             ? "if these are transition ids, convert them with ali-to-pdf"
                             : "check the labels, and outputs under [net]";
    return error_new("the label %.0f is outside 0 to %d; %s", target, coding->classes - 1, advice);
}

static Error *code_targets(const Coding *coding, const Dataset *dataset, Span frames,
                           float *values) {
    size_t width = (size_t)dataset->target_width, count = (size_t)frames.count * width;
    bool is_binary = coding->targets == TARGETS_BINARY;
    bool are_good = coding->targets != TARGETS_CLASSES &&
                    all_within(values, count, is_binary ? 0 : -FLT_MAX, is_binary ? 1 : FLT_MAX);
    for (size_t i = 0; i < count && !are_good; i++) {
        Error *error = check_target(coding, dataset, values[i]);
        if (error)
            return located(dataset, frames.first + (int64_t)(i / width), COLUMN_LABEL, error);
    }
    for (float *end = values + count; coding->target_mean && values < end; values += width)
        for (size_t i = 0; i < width; i++)
            values[i] = (values[i] - coding->target_mean[i]) * coding->target_scale[i];
    return NULL;
}

static Error *code_weights(const Coding *coding, const Dataset *dataset, Span frames,
                           FrameArrays values) {
    for (int64_t i = 0; i < frames.count; i++) {
        float weight = dataset->has_weights ? values.weights[i] : 1;
        if (!isfinite(weight) || weight < 0)
            return located(dataset, frames.first + i, COLUMN_WEIGHT,
                           error_new("the weight is %g; it must be 0 or more", weight));
        if (coding->class_weights)
            weight *= coding->class_weights[(int)values.targets[i]];
        values.weights[i] = weight;
    }
    return NULL;
}

Error *coding_apply(const Coding *coding, const Dataset *dataset, Span frames, FrameArrays values) {
    TRY(code_features(coding, dataset, frames, values.features));
    if (values.targets)
        TRY(code_targets(coding, dataset, frames, values.targets));
    return values.weights ? code_weights(coding, dataset, frames, values) : NULL;
}
