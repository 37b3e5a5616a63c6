// The two ways in which a convolution becomes matrix products. Both cut images into patches, which
// are numbered on through the samples, and give each patch a row in one or more planes.
#pragma once

#include "cpu/planes.h"

// Where a patch lies, in images of `height` x `width` patches.
typedef struct {
    int sample, y, x;
    int height, width;
} Walk;

INLINED Walk walk_from(int64_t patch, int height, int width) {
    return (Walk){(int)(patch / width / height), (int)(patch / width % height),
                  (int)(patch % width), height, width};
}

INLINED void walk_on(Walk *walk) {
    if (++walk->x < walk->width)
        return;
    walk->x = 0;
    if (++walk->y < walk->height)
        return;
    walk->y = 0;
    walk->sample++;
}

// Backwards is the transpose of forwards, which is what carries a gradient.
typedef enum { FORWARDS, BACKWARDS } Direction;

// Plain patches: one plane, with all that lies under the kernel for one output place. Backwards,
// they are added to the images. Forwards, up to a cache line after each row is overwritten.
void plain_patches(const Sweep *sweep, Matrix images, int64_t first, Planes planes, Direction);

// The same forwards, for all of one image in bytes, where `zero` is the byte that stands for 0.
void byte_patches(const Sweep *sweep, uint8_t *image, int zero, uint8_t *patches, int stride);

// Winograd's F(2x2, 3x3): a patch makes 2 x 2 output places with 16 products for each pair of
// channels, where plain patches need 36.
enum { WINOGRAD_PLANES = 16 };
bool winograd_suits(const Sweep *sweep);
int winograd_patches_an_image(const Sweep *sweep);

// From images to planes. Backwards, they are added to the images.
void winograd_inputs(const Sweep *sweep, Matrix images, int64_t first, Planes planes, Direction);
// From planes to images.
void winograd_outputs(const Sweep *sweep, Matrix images, int64_t first, Planes planes, Direction);
// From filters to planes of output channels x input channels.
void winograd_filters(Matrix filters, Span rows, Planes planes, Direction);
