// Draws a bunch from the frames of a chunk.
#include "cpu/operations.h"

enum { FLOATS_AHEAD = 512, MOST_ROWS_AHEAD = 16 };

typedef struct {
    const Gather *gather;
    const StepValues *step;
} Job;

INLINED void normalize_run(const Gather *gather, float *to, const float *frame, int first,
                           int count) {
    const float *mean = gather->mean, *scale = gather->scale;
#pragma omp simd
    for (int i = first; i < first + count; i++)
        to[i] = normalized(frame[i], mean[i], scale[i]);
}

// The last vector overlaps the one before, so that no values are left for a scalar loop.
INLINED void normalize_frame(const Gather *gather, float *to, const float *frame) {
    int last = gather->width - CACHE_LINE_FLOATS;
    for (int first = 0; first < last; first += CACHE_LINE_FLOATS)
        normalize_run(gather, to, frame, first, CACHE_LINE_FLOATS);
    if (last >= 0)
        normalize_run(gather, to, frame, last, CACHE_LINE_FLOATS);
    else
        normalize_run(gather, to, frame, 0, gather->width);
}

INLINED void move_image(const Gather *gather, ImageMove move, float *to, const float *image) {
    Shape shape = gather->image;
    for (int y = 0; y < shape.height; y++)
        for (int x = 0; x < shape.width; x++) {
            int first = image_source(shape, move, y, x) * shape.channels;
            for (int i = first; i < first + shape.channels; i++)
                *to++ = normalized(image[i], gather->mean[i], gather->scale[i]);
        }
}

// Samples lie all over the chunk, so each would start with a miss in every cache.
INLINED void prefetch(const Gather *gather, const ChunkView *chunk, Sample sample) {
    const float *first =
        chunk->features + (size_t)window_frame(sample, gather->context, 0) * gather->width;
    for (int i = 0; i < MIN(gather->input.cols + 15, FLOATS_AHEAD); i += 16)
        __builtin_prefetch(first + i);
    if (gather->targets.data)
        __builtin_prefetch(chunk->targets + (size_t)sample.frame * gather->targets.cols);
}

VECTORISED static void gather_task(const void *argument, Task task) {
    const Job *job = argument;
    const Gather copy = *job->gather, *gather = &copy; // which no store can change
    const ChunkView *chunk = &job->step->chunk;
    size_t width = gather->width, targets = gather->targets.cols;
    Span rows = task_share(task, gather->input.rows);
    const Sample *samples = chunk->samples + job->step->first_sample;
    int ahead = MIN(FLOATS_AHEAD / gather->input.cols + 2, MOST_ROWS_AHEAD);
    int64_t end = rows.first + rows.count, fetched = rows.first;
    for (int64_t row = rows.first; row < end; row++) {
        while (fetched < MIN(row + ahead, end))
            prefetch(gather, chunk, samples[fetched++]);
        const Sample *sample = &samples[row];
        float *input = row_of(gather->input, row);
        if (gather->augment.flip || gather->augment.shift) {
            ImageMove move =
                image_move(gather->augment, job->step->random_key, job->step->first_row + (int)row);
            move_image(gather, move, input, chunk->features + sample->frame * width);
        } else {
            for (int place = 0; place < gather->context; place++) {
                size_t frame = window_frame(*sample, gather->context, place);
                normalize_frame(gather, input + place * width, chunk->features + frame * width);
            }
        }
        if (gather->targets.data)
            memcpy(row_of(gather->targets, row), chunk->targets + sample->frame * targets,
                   targets * sizeof(float));
        if (gather->weights)
            gather->weights[row] = chunk->weights ? chunk->weights[sample->frame] : 1.0f;
    }
}

void cpu_gather(Backend *backend, const Gather *gather) {
    Cpu *cpu = cpu_of(backend);
    cpu_run(cpu, matrix_size(gather->input), gather_task, &(Job){gather, &cpu->step});
}
