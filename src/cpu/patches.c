#include "cpu/patches.h"

enum { SHORT_RUN = 16, VECTOR = 64 };

// Patches are written in order and in whole vectors, whose excess the next run overwrites. An exact
// copy takes longer to enter than the few values of a first layer take to move. Every allocation is
// followed by a gap, so the excess can be read.
INLINED void move_run(char *restrict image, char *restrict patch, int size, Direction direction) {
    if (direction == BACKWARDS) {
        for (size_t i = 0; i < size / sizeof(float); i++)
            ((float *)image)[i] += ((float *)patch)[i];
    } else if (size <= SHORT_RUN) {
        memcpy(patch, image, SHORT_RUN);
    } else {
        for (int first = 0; first < size; first += VECTOR) {
            memcpy(patch + first, image + first, VECTOR);
            KEEP_LOOP;
        }
    }
}

// One image, and where its next patch goes. Sizes are in bytes.
typedef struct {
    Sweep sweep;
    char *image, *patch;
    int place_size, line_size, run_size;
    size_t patch_stride;
    const char *padding; // a vector of it
} Cut;

INLINED void pad_run(Cut cut, char *patch, int size, Direction direction) {
    for (int first = 0; direction == FORWARDS && first < size; first += VECTOR)
        memcpy(patch + first, cut.padding, VECTOR);
}

INLINED void move_patch(Cut cut, int y, int x, Direction direction) {
    Shape shape = cut.sweep.input;
    Slide across = cut.sweep.across;
    int left = slide_input(across, x, 0);
    bool is_one_run = across.dilation == 1 && left >= 0 && left + across.size <= shape.width;
    for (int down = 0; down < cut.sweep.down.size; down++, cut.patch += cut.run_size) {
        int from_y = slide_input(cut.sweep.down, y, down);
        if (from_y < 0 || from_y >= shape.height) {
            pad_run(cut, cut.patch, cut.run_size, direction);
            continue;
        }
        char *line = cut.image + (size_t)from_y * cut.line_size;
        if (is_one_run) {
            move_run(line + left * cut.place_size, cut.patch, cut.run_size, direction);
            continue;
        }
        for (int tap = 0; tap < across.size; tap++) {
            int from_x = slide_input(across, x, tap);
            char *place = cut.patch + tap * cut.place_size;
            if (from_x >= 0 && from_x < shape.width)
                move_run(line + from_x * cut.place_size, place, cut.place_size, direction);
            else
                pad_run(cut, place, cut.place_size, direction);
        }
    }
}

// How many patches from this one on, along its line, lie wholly on the image in unbroken runs.
INLINED int inner_patches(Sweep sweep, int y, int x) {
    Slide down = sweep.down, across = sweep.across;
    int left = slide_input(across, x, 0), room = sweep.input.width - left - across.size;
    if (across.dilation != 1 || left < 0 || room < 0 || slide_input(down, y, 0) < 0 ||
        slide_input(down, y, down.size - 1) >= sweep.input.height)
        return 0;
    return room / across.stride + 1;
}

INLINED void move_inner_patches(Cut cut, int y, int x, int count, Direction direction) {
    Slide down = cut.sweep.down, across = cut.sweep.across;
    char *corner = cut.image + (size_t)slide_input(down, y, 0) * cut.line_size +
                   slide_input(across, x, 0) * cut.place_size;
    for (int i = 0; i < count; i++, corner += across.stride * cut.place_size)
        for (int tap = 0; tap < down.size; tap++)
            move_run(corner + (size_t)tap * down.dilation * cut.line_size,
                     cut.patch + i * cut.patch_stride + tap * cut.run_size, cut.run_size,
                     direction);
}

VECTORISED static void move_patches(Cut cut, size_t image_stride, int64_t first, int patches,
                                    Direction direction) {
    Walk walk = walk_from(first, cut.sweep.output.height, cut.sweep.output.width);
    char *images = cut.image;
    WITH_CONSTANT (known, direction, 2) {
        for (int count; patches > 0; patches -= count, cut.patch += count * cut.patch_stride) {
            cut.image = images + walk.sample * image_stride;
            int inner = MIN(inner_patches(cut.sweep, walk.y, walk.x), patches);
            if (inner)
                move_inner_patches(cut, walk.y, walk.x, inner, known);
            else
                move_patch(cut, walk.y, walk.x, known);
            count = MAX(inner, 1);
            walk.x += count - 1;
            walk_on(&walk);
        }
    }
}

static Cut cut_new(const Sweep *sweep, int value_size, void *image, void *patch, int stride,
                   const char *padding) {
    int place = sweep->input.channels * value_size;
    return (Cut){*sweep,
                 image,
                 patch,
                 place,
                 sweep->input.width * place,
                 sweep->across.size * place,
                 (size_t)stride * value_size,
                 padding};
}

void plain_patches(const Sweep *sweep, Matrix images, int64_t first, Planes planes,
                   Direction direction) {
    static const char zeros[VECTOR];
    Matrix patches = planes.first;
    move_patches(cut_new(sweep, sizeof(float), images.data, patches.data, patches.stride, zeros),
                 images.stride * sizeof(float), first, patches.rows, direction);
}

void byte_patches(const Sweep *sweep, uint8_t *image, int zero, uint8_t *patches, int stride) {
    char padding[VECTOR];
    memset(padding, zero, sizeof padding);
    move_patches(cut_new(sweep, 1, image, patches, stride, padding), 0, 0,
                 shape_places(sweep->output), FORWARDS);
}
