// What the conformance checks stand on. Device memory is reached only by upload and download.
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "backend/backend.h"
#include "base/numbers.h"

typedef enum {
    PACKED,
    PADDED,
    STRIDED, // some columns of a wider matrix, at an odd stride and address
    LAYOUT_COUNT
} Layout;

// A matrix on the device between guard bytes, and the values that it should hold. The guards read
// as NaN, so an operation that strays into them spoils its result.
typedef struct {
    Matrix matrix;
    double *values; // rows x cols, packed
    bool is_parameter;
    char *device, *image; // all of the memory, with the guards, and what it should hold
    size_t size;
} Tensor;

typedef struct {
    Arena arena;
    Backend *backend;
    Element storage;
    uint64_t random;
    float *free_parameters, *parameters_end;
    Tensor **tensors;
    int tensor_count;
    char place[160]; // the case in progress, for messages
} Rig;

// Ends a case: every tensor must hold what was last put or expected there, with its guards whole
// and its padding zero. Then names the next case.
void rig_case(Rig *rig, const char *format, ...) PRINTF_LIKE(2, 3);
void rig_wait(Rig *rig);

double rig_uniform(Rig *rig); // from -1 to 1
double *rig_doubles(Rig *rig, size_t count);
void *rig_upload(Rig *rig, const void *bytes, size_t size);

// All start with values from -1 to 1.
Tensor *tensor_new(Rig *rig, int rows, int cols, Element element, Layout layout);
Tensor *tensor_stored(Rig *rig, int rows, int cols, Layout layout);
Tensor *tensor_vector(Rig *rig, int count);
Tensor *tensor_parameters(Rig *rig, int rows, int cols, Layout layout);
Tensor *tensor_gradient(Rig *rig, const Tensor *weights);

static inline int tensor_count(const Tensor *tensor) {
    return tensor->matrix.rows * tensor->matrix.cols;
}

// Both take NULL for "none".
Matrix matrix_of(const Tensor *tensor);
void *data_of(const Tensor *tensor);

// Rounds `values` to the tensor's element, and uploads them.
void tensor_put(Rig *rig, Tensor *tensor);
void tensor_spread(Rig *rig, Tensor *tensor, double middle, double reach);

// The device must hold `expected`, to within `allowed` and the rounding of the element. What it
// holds then becomes `values`.
void tensor_expect(Rig *rig, Tensor *tensor, const double *expected, double allowed,
                   const char *name);
void expect_near(Rig *rig, double actual, double expected, double allowed, const char *name);

// The error to allow in a value near 1 that went through a few steps in this element.
double element_noise(Element element);
// The same for a product.
double plan_noise(const Rig *rig, const Plan *plan);
