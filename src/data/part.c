#include "data/part.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "data/formats/formats.h"
#include "data/paths.h"

static Error *check_alike(const PartSet *set) {
    const Part *model = NULL;
    for (const Part *part = set->parts; part < set->parts + set->part_count; part++) {
        if (!part->starts != !set->parts->starts)
            return error_new("%s and %s cannot be one set: only one of them has sentences",
                             set->parts->source->name, part->source->name);
        if (!part->frames)
            continue;
        model = model ? model : part;
        if (part->width != model->width)
            return error_new("%s has %d values a frame, but %s has %d", part->source->name,
                             part->width, model->source->name, model->width);
        if (set->needs_targets && part->label_width != model->label_width)
            return error_new("%s has %d labels a frame, but %s has %d", part->source->name,
                             part->label_width, model->source->name, model->label_width);
    }
    return model ? NULL : error_new("%s holds no data", set->parts->source->name);
}

Error *part_set_open(PartSet *set, TextList patterns, const char *format) {
    SCOPED_ARENA(scratch);
    TextList paths = {0};
    for (int i = 0; i < patterns.count; i++)
        TRY(paths_expand(&scratch, patterns.items[i], &paths));
    if (!paths.count)
        return error_usage("no data file is named");
    set->parts = ARENA_NEW(set->arena, Part, paths.count);
    set->part_count = paths.count;
    for (int i = 0; i < paths.count; i++) {
        Part *part = &set->parts[i];
        TRY(storage_poll(set->storage));
        TRY(blob_open(set->storage, paths.items[i], &part->source));
        if (format)
            TRY(format_named(format, &part->format));
        else
            TRY(format_recognise(part->source, set->expects_keys, &part->format));
        if (part->format->settle != set->parts->format->settle)
            return error_new("%s (%s) and %s (%s) cannot be one set; convert one of them",
                             set->parts->source->name, set->parts->format->name, part->source->name,
                             part->format->name);
        TRY(part->format->open(set, part));
    }
    if (set->parts->format->settle)
        TRY(set->parts->format->settle(set));
    return check_alike(set);
}

static Error *read_sentences(const Part *part, int64_t first, int64_t count, float *values) {
    for (int64_t i = run_holding(part->starts, part->sentences, first); count > 0; i++) {
        int64_t rows = MIN(count, part->starts[i + 1] - first);
        TRY(grid_read(&part->grids[i], first - part->starts[i], rows, values));
        values += rows * part->grids[i].columns;
        first += rows;
        count -= rows;
    }
    return NULL;
}

Error *part_read(const Part *part, int64_t first, int64_t count, FrameArrays into) {
    if (part->format->read)
        return part->format->read(part, first, count, into);
    if (part->grids)
        return read_sentences(part, first, count, part->width ? into.features : into.targets);
    if (into.features && into.targets)
        return grid_read_pair(&part->values, &part->labels, first, count, into.features,
                              into.targets);
    return into.features ? grid_read(&part->values, first, count, into.features)
                         : grid_read(&part->labels, first, count, into.targets);
}

const char *part_locate(Arena *arena, const Part *part, int64_t frame, int column) {
    const char *name = part->source->name;
    if (part->format->locate)
        return arena_format(arena, "%s: %s", name,
                            part->format->locate(arena, part, frame, column));
    const char *within = column >= 0 ? arena_format(arena, ", column %d", column + 1) : "";
    if (!part->starts)
        return arena_format(arena, "%s: row %" PRId64 "%s", name, frame, within);
    int64_t i = run_holding(part->starts, part->sentences, frame);
    const char *sentence = part->keys ? arena_format(arena, "utterance %s", part->keys[i])
                                      : arena_format(arena, "sentence %" PRId64, i);
    return arena_format(arena, "%s: %s, frame %" PRId64 "%s", name, sentence,
                        frame - part->starts[i], within);
}

Error *part_add_sentence(Arena *arena, Part *part, const char *key, Grid grid, int64_t frames,
                         bool is_labels) {
    int width = is_labels ? 0 : grid.columns, label_width = is_labels ? grid.columns : 0;
    if (frames && !part->frames) {
        part->width = width;
        part->label_width = label_width;
    }
    if (frames && (width != part->width || label_width != part->label_width))
        return error_new("%s: utterance %s has %d %s a frame, but those before it have %d",
                         part->source->name, key, grid.columns, is_labels ? "labels" : "values",
                         is_labels ? part->label_width : part->width);
    size_t count = (size_t)++part->sentences;
    part->keys = arena_reserve(arena, part->keys, count, sizeof *part->keys);
    part->grids = arena_reserve(arena, part->grids, count, sizeof *part->grids);
    part->starts = arena_reserve(arena, part->starts, count + 1, sizeof *part->starts);
    part->keys[count - 1] = arena_copy(arena, key, strlen(key) + 1);
    part->grids[count - 1] = grid;
    part->starts[count] = part->frames += frames;
    return NULL;
}

// N x H x W is grey images, and N x H x W x C images with their channels last.
static Shape image_of(const int64_t *sizes, int dimensions) {
    if (dimensions != 3 && dimensions != 4)
        return (Shape){0};
    return (Shape){(int)sizes[1], (int)sizes[2], dimensions == 4 ? (int)sizes[3] : 1};
}

Error *part_set_array(Part *part, Grid grid, const int64_t *sizes, int dimensions) {
    const char *name = part->source->name;
    if (dimensions < 1)
        return error_new("%s holds a single number, not rows", name);
    int64_t width = 1, size = number_size(grid.type);
    for (int i = 1; i < dimensions; i++) {
        if (sizes[i] < 1 || sizes[i] > MAX_WIDTH / width)
            return error_new("%s: a row must have from 1 to %s values", name,
                             text_count(MAX_WIDTH).text);
        width *= sizes[i];
    }
    TRY(blob_expect(grid.blob, grid.offset, sizes[0], width * size, "the array"));
    int64_t extra = grid.blob->size - grid.offset - sizes[0] * width * size;
    if (extra)
        return error_new("%s has %s bytes after its array; give each array a file of its own", name,
                         text_count(extra).text);
    grid.columns = part->width = (int)width;
    grid.step = (grid.is_by_columns ? sizes[0] : width) * size;
    part->values = grid;
    part->frames = sizes[0];
    part->image = image_of(sizes, dimensions);
    return NULL;
}
