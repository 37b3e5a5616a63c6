#include "rig.h"

#include <stdio.h>

enum { GUARD = 256, GUARD_BYTE = 0xff };

void rig_wait(Rig *rig) {
    Error *error = rig->backend->wait(rig->backend);
    if (error)
        fail_msg("%s: %s", rig->place, error->message);
}

double rig_uniform(Rig *rig) {
    rig->random = rig->random * 6364136223846793005u + 1442695040888963407u;
    return (double)(rig->random >> 11) / 0x1p52 - 1;
}

double *rig_doubles(Rig *rig, size_t count) {
    return ARENA_NEW(&rig->arena, double, count + 1);
}

void *rig_upload(Rig *rig, const void *bytes, size_t size) {
    void *device = rig->backend->alloc(rig->backend, size);
    rig->backend->upload(rig->backend, device, bytes, size);
    return device;
}

typedef union {
    double wide;
    float single;
    uint32_t bits;
    uint16_t half; // bf16, the upper half of fp32
} Value;

static double load(Element element, const char *bytes) {
    Value value = {0};
    memcpy(&value, bytes, element_size(element));
    if (element == ELEMENT_BF16)
        value.bits = (uint32_t)value.half << 16;
    return element == ELEMENT_F64 ? value.wide : value.single;
}

// Inputs need only be values that the element holds, so they are cut off, not rounded.
static void store(Element element, char *bytes, double wide) {
    Value value = {wide};
    if (element != ELEMENT_F64)
        value.single = (float)wide;
    if (element == ELEMENT_BF16)
        value.half = (uint16_t)(value.bits >> 16);
    memcpy(bytes, &value, element_size(element));
}

static size_t offset_of(const Tensor *tensor, int row, int col) {
    Matrix matrix = tensor->matrix;
    return (size_t)((char *)matrix.data - tensor->device) +
           ((size_t)row * matrix.stride + col) * element_size(matrix.element);
}

static size_t offset_of_value(const Tensor *tensor, int index) {
    return offset_of(tensor, index / tensor->matrix.cols, index % tensor->matrix.cols);
}

void tensor_put(Rig *rig, Tensor *tensor) {
    for (int i = 0; i < tensor_count(tensor); i++) {
        char *bytes = tensor->image + offset_of_value(tensor, i);
        store(tensor->matrix.element, bytes, tensor->values[i]);
        tensor->values[i] = load(tensor->matrix.element, bytes);
    }
    rig->backend->upload(rig->backend, tensor->device, tensor->image, tensor->size);
    if (tensor->is_parameter)
        rig->backend->parameters_changed(rig->backend, (float *)tensor->device,
                                         tensor->size / sizeof(float));
}

void tensor_spread(Rig *rig, Tensor *tensor, double middle, double reach) {
    for (int i = 0; i < tensor_count(tensor); i++)
        tensor->values[i] = middle + reach * rig_uniform(rig);
    tensor_put(rig, tensor);
}

static char *take_parameters(Rig *rig, size_t size) {
    if (!rig->free_parameters) {
        size_t count = rig->backend->is_host ? 32 << 20 : 256 << 10;
        rig->free_parameters = rig->backend->alloc_parameters(rig->backend, count);
        rig->parameters_end = rig->free_parameters + count;
    }
    char *bytes = (char *)rig->free_parameters;
    rig->free_parameters += size / sizeof(float);
    assert_true(rig->free_parameters <= rig->parameters_end);
    return bytes;
}

static Tensor *make(Rig *rig, Matrix matrix, Layout layout, int all_rows, bool is_parameter) {
    size_t element = element_size(matrix.element);
    matrix.padded = layout == PADDED;
    matrix.stride = layout == PADDED    ? padded_size(matrix.cols)
                    : layout == STRIDED ? (matrix.cols + 2) | 1
                                        : matrix.cols;
    size_t start = GUARD + (layout == STRIDED ? element : 0);
    size_t used = (size_t)all_rows * matrix.stride * element;
    Tensor *tensor = ARENA_NEW(&rig->arena, Tensor, 1);
    tensor->is_parameter = is_parameter;
    tensor->size = (size_t)round_up((int64_t)(start + used + GUARD), GUARD);
    tensor->device = is_parameter ? take_parameters(rig, tensor->size)
                                  : rig->backend->alloc(rig->backend, tensor->size);
    tensor->image = memset(arena_alloc(&rig->arena, tensor->size, 1), GUARD_BYTE, tensor->size);
    if (layout == PADDED)
        memset(tensor->image + start, 0, used);
    matrix.data = tensor->device + start;
    tensor->matrix = matrix;
    tensor->values = rig_doubles(rig, tensor_count(tensor));
    tensor_spread(rig, tensor, 0, 1);
    ARENA_PUSH(&rig->arena, rig->tensors, rig->tensor_count, tensor);
    return tensor;
}

Tensor *tensor_new(Rig *rig, int rows, int cols, Element element, Layout layout) {
    return make(rig, matrix_packed(NULL, rows, cols, element), layout, rows, false);
}

Tensor *tensor_stored(Rig *rig, int rows, int cols, Layout layout) {
    return tensor_new(rig, rows, cols, rig->storage, layout);
}

Tensor *tensor_vector(Rig *rig, int count) {
    return tensor_new(rig, 1, count, ELEMENT_F32, PACKED);
}

Tensor *tensor_parameters(Rig *rig, int rows, int cols, Layout layout) {
    return make(rig, matrix_packed(NULL, rows, cols, ELEMENT_F32), layout,
                layout == PADDED ? padded_size(rows) : rows, true);
}

Tensor *tensor_gradient(Rig *rig, const Tensor *weights) {
    Matrix matrix = weights->matrix;
    return make(rig, matrix, matrix.padded ? PADDED : PACKED,
                matrix.padded ? padded_size(matrix.rows) : matrix.rows, false);
}

Matrix matrix_of(const Tensor *tensor) {
    return tensor ? tensor->matrix : (Matrix){0};
}

void *data_of(const Tensor *tensor) {
    return matrix_of(tensor).data;
}

static char *fetch(Rig *rig, Arena *arena, const Tensor *tensor) {
    rig_wait(rig);
    char *bytes = arena_alloc(arena, tensor->size, 1);
    rig->backend->download(rig->backend, bytes, tensor->device, tensor->size);
    return bytes;
}

static bool is_near(double actual, double expected, double allowed) {
    return isnan(expected) ? isnan(actual)
                           : actual == expected || fabs(actual - expected) <= allowed;
}

void expect_near(Rig *rig, double actual, double expected, double allowed, const char *name) {
    if (!is_near(actual, expected, allowed))
        fail_msg("%s: %s is %.9g, not %.9g within %.2g", rig->place, name, actual, expected,
                 allowed);
}

void tensor_expect(Rig *rig, Tensor *tensor, const double *expected, double allowed,
                   const char *name) {
    SCOPED_ARENA(arena);
    const char *bytes = fetch(rig, &arena, tensor);
    Element element = tensor->matrix.element;
    double rounding = element == ELEMENT_BF16 ? 0x1p-8 : 0x1p-21;
    for (int i = 0; i < tensor_count(tensor); i++) {
        size_t offset = offset_of_value(tensor, i);
        double actual = load(element, bytes + offset);
        double within = allowed + (isfinite(expected[i]) ? rounding * fabs(expected[i]) : 0);
        if (!is_near(actual, expected[i], within))
            fail_msg("%s: %s[%d][%d] is %.9g, not %.9g within %.2g", rig->place, name,
                     i / tensor->matrix.cols, i % tensor->matrix.cols, actual, expected[i], within);
        tensor->values[i] = actual;
        memcpy(tensor->image + offset, bytes + offset, element_size(element));
    }
}

static void verify(Rig *rig, const Tensor *tensor, int number) {
    SCOPED_ARENA(arena);
    const char *bytes = fetch(rig, &arena, tensor);
    Matrix matrix = tensor->matrix;
    size_t size = element_size(matrix.element);
    for (size_t offset = 0; offset < tensor->size; offset += size)
        if (memcmp(bytes + offset, tensor->image + offset, size) != 0 &&
            load(matrix.element, bytes + offset) != load(matrix.element, tensor->image + offset))
            fail_msg("%s: tensor %d (%d x %d, stride %d) was overwritten at element %td",
                     rig->place, number, matrix.rows, matrix.cols, matrix.stride,
                     (tensor->device + offset - (char *)matrix.data) / (ptrdiff_t)size);
}

void rig_case(Rig *rig, const char *format, ...) {
    for (int i = 0; i < rig->tensor_count; i++)
        verify(rig, rig->tensors[i], i);
    rig->tensor_count = 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rig->place, sizeof rig->place, format, arguments);
    va_end(arguments);
}

double element_noise(Element element) {
    return element == ELEMENT_BF16 ? 2e-2 : 5e-6;
}

double plan_noise(const Rig *rig, const Plan *plan) {
    static const struct {
        const char *arithmetic;
        double noise;
    } known[] = {{"fp32", 5e-6}, {"tf32", 3e-3}, {"bf16", 2e-2}, {"int8", 5e-2}};
    for (int i = 0; i < COUNT_OF(known); i++)
        if (strcmp(plan->arithmetic, known[i].arithmetic) == 0)
            return fmax(known[i].noise, element_noise(rig->storage));
    fail_msg("%s: unknown arithmetic %s", rig->place, plan->arithmetic);
    return 0;
}
