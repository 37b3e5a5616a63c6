#include "checks.h"

enum { SENTENCE = 7, FRAMES = 5 * SENTENCE, FIRST_SAMPLE = 3, FIRST_ROW = 11 };

typedef struct {
    int rows, width, context, targets;
    bool weighted;
    Shape image;
    Augment augment;
} GatherCase;

static const GatherCase cases[] = {
    {9, 5, 1, .targets = 1},
    {13, 13, 5, .targets = 3, .weighted = true},
    {6, 3, 4, .targets = 0},
    {5, 2, 21, .targets = 1},
    {0, 4, 3, .targets = 1, .weighted = true},
    {12, 5 * 6 * 3, 1, 1, false, {5, 6, 3}, {true, 2}},
    {12, 4 * 19, 1, 1, false, {4, 19, 1}, {true, 0}},
    {12, 3 * 2, 1, 1, false, {3, 2, 1}, {false, 4}},
    {301, 39, 11, .targets = 1, .weighted = true},
};

static int within(int value, int least, int most) {
    return MAX(least, MIN(value, most));
}

// Where in its frame one value of a row comes from.
static int source_in_frame(const GatherCase *test, ImageMove move, int col) {
    Shape image = test->image;
    if (!image.channels)
        return col % test->width;
    int pixel = col / image.channels;
    int y = within(pixel / image.width - move.down, 0, image.height - 1);
    int x = within(pixel % image.width - move.across, 0, image.width - 1);
    if (move.flipped)
        x = image.width - 1 - x;
    return (y * image.width + x) * image.channels + col % image.channels;
}

static void gather_case(Rig *rig, const GatherCase *test, Layout layout) {
    int rows = test->rows, cols = test->width * test->context, before = (test->context - 1) / 2;
    Sample *samples = ARENA_NEW(&rig->arena, Sample, FIRST_SAMPLE + rows);
    for (int i = 0; i < FIRST_SAMPLE + rows; i++) {
        int frame = i * 11 % FRAMES, place = frame % SENTENCE;
        samples[i] =
            (Sample){frame, MIN(place, before), MIN(SENTENCE - 1 - place, test->context / 2)};
    }
    Tensor *features = tensor_vector(rig, FRAMES * test->width);
    Tensor *labels = test->targets ? tensor_vector(rig, FRAMES * test->targets) : NULL;
    Tensor *frame_weights = test->weighted ? tensor_vector(rig, FRAMES) : NULL;
    Tensor *mean = tensor_vector(rig, test->width), *scale = tensor_vector(rig, test->width);
    Tensor *input = tensor_stored(rig, rows, cols, layout);
    Tensor *targets = labels ? tensor_new(rig, rows, test->targets, ELEMENT_F32, layout) : NULL;
    Tensor *weights = frame_weights ? tensor_vector(rig, rows) : NULL;
    StepValues step = {{rig_upload(rig, samples, (FIRST_SAMPLE + rows) * sizeof *samples),
                        data_of(features), data_of(labels), data_of(frame_weights)},
                       FIRST_SAMPLE,
                       FIRST_ROW,
                       .random_key = 77};
    rig->backend->set_step(rig->backend, &step);
    rig->backend->gather(rig->backend,
                         &(Gather){test->width, test->context, data_of(mean), data_of(scale),
                                   test->image, test->augment, input->matrix, matrix_of(targets),
                                   data_of(weights)});

    for (int row = 0; row < rows; row++) {
        int frame = samples[FIRST_SAMPLE + row].frame, start = frame / SENTENCE * SENTENCE;
        ImageMove move = image_move(test->augment, step.random_key, FIRST_ROW + row);
        for (int col = 0; col < cols; col++) {
            int from = within(frame - before + col / test->width, start, start + SENTENCE - 1);
            int at = source_in_frame(test, move, col);
            input->values[row * cols + col] =
                (features->values[from * test->width + at] - mean->values[at]) * scale->values[at];
        }
        for (int col = 0; targets && col < test->targets; col++)
            targets->values[row * test->targets + col] =
                labels->values[frame * test->targets + col];
        if (weights)
            weights->values[row] = frame_weights->values[frame];
    }
    tensor_expect(rig, input, input->values, 1e-6, "input");
    if (targets)
        tensor_expect(rig, targets, targets->values, 0, "targets");
    if (weights)
        tensor_expect(rig, weights, weights->values, 0, "weights");
}

void check_gather(Rig *rig) {
    for (int i = 0; i < case_count(rig, COUNT_OF(cases), 1); i++)
        for (int layout = 0; layout < LAYOUT_COUNT; layout++) {
            rig_case(rig, "case %d, layout %d", i, layout);
            gather_case(rig, &cases[i], layout);
        }
}
