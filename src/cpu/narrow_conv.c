#include "cpu/narrow_conv.h"

#include "cpu/dense.h"
#include "cpu/narrow.h"
#include "cpu/operations.h"
#include "cpu/patches.h"

// A bunch goes through the dense layer in pieces of whole samples, which stay in the last cache.
enum { PATCHES_A_THREAD = 512, LEAST_PATCHES = 128, MOST_VALUES_A_SAMPLE = 1 << 22 };

struct NarrowConv {
    Cpu *cpu;
    ConvSpec spec;
    int places;        // patches of a sample
    int piece_samples; // the most
    Plan *dense;
    Matrix weights, weight_gradient; // the filters and theirs, transposed
    Quantized images;                // of a piece
    Matrix patch_gradient;
};

static bool may_gain(const IntegerEngine *engine, const Sweep *sweep) {
    return !winograd_suits(sweep) || sweep->output.channels >= engine->beats_winograd_from;
}

NarrowConv *narrow_conv_new(Cpu *cpu, const ConvSpec *spec) {
    Backend *backend = &cpu->backend;
    int places = shape_places(spec->sweep.output);
    int depth = spec->filters.cols, channels = spec->filters.rows;
    if (!cpu->integers || !may_gain(cpu->integers, &spec->sweep) ||
        loss_is_regression(spec->loss) || (int64_t)places * depth > MOST_VALUES_A_SAMPLE)
        return NULL;
    int samples = MIN(cpu->threads * MAX(PATCHES_A_THREAD / places, 1), spec->max_rows);
    DenseSpec dense = {matrix_packed(NULL, depth, channels, ELEMENT_F32), samples * places,
                       spec->training, spec->loss};
    if (dense.max_rows < LEAST_PATCHES || !narrow_suits(cpu, &dense))
        return NULL;

    dense.weights = matrix_new(backend, depth, channels, ELEMENT_F32, false);
    NarrowConv *conv = ARENA_NEW(&cpu->arena, NarrowConv, 1);
    *conv = (NarrowConv){
        cpu, *spec, places, samples, cpu_dense_plan(backend, &dense), .weights = dense.weights};
    int image_size = shape_size(spec->sweep.input);
    conv->images = quantized_new(cpu_alloc(backend, quantized_size(samples, image_size, 1)),
                                 samples, image_size, 1);
    if (spec->training) {
        conv->weight_gradient = matrix_new(backend, depth, channels, ELEMENT_F32, false);
        int stride = (int)spread_stride(depth, sizeof(float));
        conv->patch_gradient = matrix_new(backend, dense.max_rows, stride, ELEMENT_F32, false);
        conv->patch_gradient.cols = depth;
    }
    return conv;
}

static Span piece_at(const NarrowConv *conv, int first, int samples) {
    return (Span){first, MIN(conv->piece_samples, samples - first)};
}

static Matrix places_of(const NarrowConv *conv, Matrix images, Span samples) {
    return matrix_by_channel(matrix_rows(images, (int)samples.first, (int)samples.count),
                             conv->weights.cols);
}

typedef struct {
    const NarrowConv *conv;
    Matrix images; // of one piece
} Job;

// An image is quantised before it is cut, so its patches share one scale.
static void cut_task(const void *argument, Task task) {
    const Job *job = argument;
    const NarrowConv *conv = job->conv;
    Quantizing quantizing = cpu_dense_narrow_input(conv->dense);
    Quantized images = conv->images, patches = quantizing.result;
    quantizing.source = job->images;
    quantizing.result = images;
    Span own = task_share(task, job->images.rows);
    for (int64_t sample = own.first; sample < own.first + own.count; sample++) {
        int64_t first = sample * conv->places;
        quantize_rows(&quantizing, (Span){sample, 1});
        byte_patches(&conv->spec.sweep, images.bytes + sample * images.stride,
                     images.offsets[sample], patches.bytes + first * patches.stride,
                     patches.stride);
        for (int64_t patch = first; patch < first + conv->places; patch++) {
            patches.scales[patch] = images.scales[sample];
            patches.offsets[patch] = images.offsets[sample];
        }
    }
}

static void add_back_task(const void *argument, Task task) {
    const Job *job = argument;
    int places = job->conv->places;
    Span own = task_share(task, job->images.rows);
    for (int sample = (int)own.first; sample < own.first + own.count; sample++) {
        Matrix image = matrix_rows(job->images, sample, 1);
        Planes patches = {matrix_rows(job->conv->patch_gradient, sample * places, places), 0};
        memset(image.data, 0, image.cols * sizeof(float));
        plain_patches(&job->conv->spec.sweep, image, 0, patches, BACKWARDS);
    }
}

// Returns the shape of the piece's patches.
static Matrix run_on_piece(const NarrowConv *conv, TaskFunction *function, Matrix images,
                           Span samples) {
    Job job = {conv, matrix_rows(images, (int)samples.first, (int)samples.count)};
    Matrix patches =
        matrix_packed(NULL, job.images.rows * conv->places, conv->weights.rows, ELEMENT_F32);
    cpu_run(conv->cpu, matrix_size(patches) / 2, function, &job);
    return patches;
}

static void transpose(Cpu *cpu, Matrix from, Matrix to) {
    transpose_planes(cpu, (Planes){from, 0}, (Planes){to, 0}, 1);
}

void narrow_conv_forward(const NarrowConv *conv, Matrix input, Matrix output, Epilogue epilogue) {
    Backend *backend = &conv->cpu->backend;
    transpose(conv->cpu, conv->spec.filters, conv->weights);
    cpu_parameters_changed(backend, conv->weights.data, (size_t)matrix_size(conv->weights));
    Matrix kept = epilogue.kept;
    for (int first = 0; first < input.rows; first += conv->piece_samples) {
        Span samples = piece_at(conv, first, input.rows);
        epilogue.kept = places_of(conv, kept, samples);
        cpu_dense_forward(backend, conv->dense, run_on_piece(conv, cut_task, input, samples),
                          places_of(conv, output, samples), &epilogue);
    }
}

void narrow_conv_backward(const NarrowConv *conv, const ProductBackward *backward) {
    Backend *backend = &conv->cpu->backend;
    Matrix input = backward->input, gradient = backward->input_gradient;
    // No rows still make one piece, which zeroes the weight gradient.
    for (int first = 0; first < MAX(input.rows, 1); first += conv->piece_samples) {
        Span samples = piece_at(conv, first, input.rows);
        ProductBackward piece = {run_on_piece(conv, cut_task, input, samples),
                                 .output_gradient =
                                     places_of(conv, backward->output_gradient, samples)};
        if (gradient.data)
            piece.input_gradient = matrix_rows(conv->patch_gradient, 0, piece.input.rows);
        if (backward->weight_gradient)
            piece.weight_gradient = conv->weight_gradient.data;
        cpu_dense_backward_piece(backend, conv->dense, &piece, first);
        if (gradient.data)
            run_on_piece(conv, add_back_task, gradient, samples);
    }
    if (gradient.data) {
        int channels = conv->spec.sweep.input.channels;
        Derivative below = backward->below;
        below.saved = matrix_by_channel(below.saved, channels);
        cpu_derive(backend, matrix_by_channel(gradient, channels), &below);
    }
    if (backward->weight_gradient) {
        Matrix result = conv->spec.filters;
        result.data = backward->weight_gradient;
        transpose(conv->cpu, conv->weight_gradient, result);
    }
}
