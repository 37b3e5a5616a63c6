// Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2015.
#include "cpu/patches.h"

enum { SIDE = 4, LEAST_CHANNELS = 16, MOST_CHANNELS = 4096 };

// A square of `side` places and the 4 x 4 planes turn into each other by applying `matrix`, which
// is planes x places, along both axes.
typedef struct {
    int side;
    float matrix[SIDE][SIDE];
} Transform;

static const Transform of_inputs = {4, {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}}};
static const Transform of_filters = {3, {{1}, {0.5f, 0.5f, 0.5f}, {0.5f, -0.5f, 0.5f}, {0, 0, 1}}};
static const Transform of_outputs = {2, {{1, 0}, {1, 1}, {1, -1}, {0, -1}}};

typedef enum { TO_PLANES, TO_PLACES, ADD_TO_PLACES } Way;

// Once unrolled, a few sums and differences are all that is left of this.
INLINED void apply(const Transform *transform, Way way, int count, const float from[SIDE][SIDE],
                   float to[SIDE][SIDE]) {
    int ins = way == TO_PLANES ? transform->side : SIDE;
    int outs = way == TO_PLANES ? SIDE : transform->side;
    UNROLLED (line, count)
        UNROLLED (out, outs) {
            float sum = -0.0f;
            UNROLLED (in, ins) {
                float factor =
                    way == TO_PLANES ? transform->matrix[out][in] : transform->matrix[in][out];
                if (factor != 0)
                    sum += factor * from[line][in];
            }
            to[out][line] = sum;
        }
}

INLINED void transform_channel(const Transform *transform, Way way, float *const *places,
                               float *planes, size_t step, int channel) {
    int side = transform->side, ins = way == TO_PLANES ? side : SIDE;
    int outs = way == TO_PLANES ? SIDE : side;
    float from[SIDE][SIDE] = {0}, half[SIDE][SIDE] = {0}, to[SIDE][SIDE];
    UNROLLED (i, ins * ins)
        from[i / ins][i % ins] = way == TO_PLANES ? places[i][channel] : planes[i * step + channel];
    apply(transform, way, ins, from, half);
    apply(transform, way, outs, half, to);
    UNROLLED (i, outs * outs) {
        float *target = way == TO_PLANES ? &planes[i * step + channel] : &places[i][channel];
        *target = to[i / outs][i % outs] + (way == ADD_TO_PLACES ? *target : -0.0f);
    }
}

INLINED void transform_square(const Transform *transform, Way way, float *const *places,
                              Planes planes, int64_t row) {
    float *first = row_of(planes.first, row);
    INDEPENDENT
    for (int channel = 0; channel < planes.first.cols; channel++)
        transform_channel(transform, way, places, first, planes.step, channel);
}

static int halved(int size) {
    return (size + 1) / 2;
}

// Squares start two places apart, from minus the padding on. Places off the image read as zero.
INLINED void transform_images(const Transform *transform, Way way, const Sweep *sweep,
                              Matrix images, int64_t first, Planes planes) {
    bool is_input = transform == &of_inputs;
    Shape shape = is_input ? sweep->input : sweep->output;
    int side = transform->side;
    float outside[MOST_CHANNELS], *places[SIDE * SIDE];
    memset(outside, 0, shape.channels * sizeof *outside);
    Walk walk = walk_from(first, halved(sweep->output.height), halved(sweep->output.width));
    for (int row = 0; row < planes.first.rows; row++, walk_on(&walk)) {
        float *image = row_of(images, walk.sample);
        // Each square fetches four places of the lines that come three squares further down.
        int ahead = 2 * (walk.y + 3) * shape.width + 4 * walk.x;
        prefetch_floats(image + ahead * shape.channels, 4 * shape.channels);
        UNROLLED (i, side * side) {
            int y = 2 * walk.y + i / side - (is_input ? sweep->down.padding : 0);
            int x = 2 * walk.x + i % side - (is_input ? sweep->across.padding : 0);
            bool inside = y >= 0 && y < shape.height && x >= 0 && x < shape.width;
            places[i] = inside ? image + (y * shape.width + x) * shape.channels : outside;
        }
        transform_square(transform, way, places, planes, row);
    }
}

VECTORISED static void transform_inputs(const Sweep *sweep, Matrix images, int64_t first,
                                        Planes planes, Direction direction) {
    if (direction == FORWARDS)
        transform_images(&of_inputs, TO_PLANES, sweep, images, first, planes);
    else
        transform_images(&of_inputs, ADD_TO_PLACES, sweep, images, first, planes);
}

VECTORISED static void transform_outputs(const Sweep *sweep, Matrix images, int64_t first,
                                         Planes planes, Direction direction) {
    if (direction == FORWARDS)
        transform_images(&of_outputs, TO_PLACES, sweep, images, first, planes);
    else
        transform_images(&of_outputs, TO_PLANES, sweep, images, first, planes);
}

VECTORISED static void transform_filters(Matrix filters, Span rows, Planes planes,
                                         Direction direction) {
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        float *taps[3 * 3];
        for (int i = 0; i < COUNT_OF(taps); i++)
            taps[i] = row_of(filters, row) + i * planes.first.cols;
        if (direction == FORWARDS)
            transform_square(&of_filters, TO_PLANES, taps, planes, row);
        else
            transform_square(&of_filters, TO_PLACES, taps, planes, row);
    }
}

void winograd_inputs(const Sweep *sweep, Matrix images, int64_t first, Planes planes,
                     Direction direction) {
    transform_inputs(sweep, images, first, planes, direction);
}

void winograd_outputs(const Sweep *sweep, Matrix images, int64_t first, Planes planes,
                      Direction direction) {
    transform_outputs(sweep, images, first, planes, direction);
}

void winograd_filters(Matrix filters, Span rows, Planes planes, Direction direction) {
    transform_filters(filters, rows, planes, direction);
}

static bool is_three_in_a_row(Slide slide) {
    return slide.size == 3 && slide.stride == 1 && slide.dilation == 1;
}

bool winograd_suits(const Sweep *sweep) {
    int inputs = sweep->input.channels, outputs = sweep->output.channels;
    return is_three_in_a_row(sweep->down) && is_three_in_a_row(sweep->across) &&
           MIN(inputs, outputs) >= LEAST_CHANNELS && MAX(inputs, outputs) <= MOST_CHANNELS &&
           MIN(sweep->output.height, sweep->output.width) > 1;
}

int winograd_patches_an_image(const Sweep *sweep) {
    return halved(sweep->output.height) * halved(sweep->output.width);
}
