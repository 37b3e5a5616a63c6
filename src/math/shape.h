// The geometry of samples, and of the windows that slide over them.
#pragma once

#include "math/scalar.h"

// Channels vary fastest. A window of frames is 1 x frames x features; a vector is 1 x 1 x size.
typedef struct {
    int height, width, channels;
} Shape;

FORMULA int shape_places(Shape shape) {
    return shape.height * shape.width;
}

FORMULA int shape_size(Shape shape) {
    return shape_places(shape) * shape.channels;
}

// A kernel's walk along one axis. `padding` is added on both sides.
typedef struct {
    int size, stride, padding, dilation;
} Slide;

// Zero if the kernel does not fit.
FORMULA int slide_outputs(Slide slide, int inputs) {
    int room = inputs + 2 * slide.padding - (slide.size - 1) * slide.dilation - 1;
    return room < 0 ? 0 : room / slide.stride + 1;
}

// The input under one tap of the kernel; outside 0 to inputs - 1 it is padding.
FORMULA int slide_input(Slide slide, int output, int tap) {
    return output * slide.stride - slide.padding + tap * slide.dilation;
}

typedef struct {
    Shape input, output;
    Slide down, across;
} Sweep;
