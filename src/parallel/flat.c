#include "parallel/flat.h"

enum { LONGEST_ROW = 1 << 30 };

typedef struct {
    const void *data;
    Element element;
} Flat;

static Matrix row_at(Flat flat, int64_t first, int64_t count) {
    char *data = flat.data ? (char *)flat.data + first * element_size(flat.element) : NULL;
    return matrix_packed(data, 1, (int)count, flat.element);
}

static void combine(Backend *backend, Span run, Flat output, float a_factor, Flat a, float b_factor,
                    Flat b) {
    for (int64_t first = run.first, end = first + run.count; first < end; first += LONGEST_ROW) {
        int64_t count = MIN(end - first, LONGEST_ROW);
        backend->combine(backend, row_at(output, first, count), a_factor, row_at(a, first, count),
                         b_factor, row_at(b, first, count));
    }
}

void flat_combine(Backend *backend, Span run, float *output, float a_factor, const float *a,
                  float b_factor, const float *b) {
    combine(backend, run, (Flat){output, ELEMENT_F32}, a_factor, (Flat){a, ELEMENT_F32}, b_factor,
            (Flat){b, ELEMENT_F32});
}

Carrier carrier_new(Backend *backend, Wire wire, size_t count) {
    if (wire == WIRE_FP32)
        return (Carrier){backend, ELEMENT_F32, NULL};
    return (Carrier){backend, ELEMENT_BF16,
                     backend->alloc(backend, MAX(count, 1) * element_size(ELEMENT_BF16))};
}

void *carrier_at(const Carrier *carrier, float *flat, int64_t offset) {
    char *bytes = carrier->narrow ? carrier->narrow : (char *)flat;
    return bytes + offset * element_size(carrier->element);
}

void carrier_load(const Carrier *carrier, const float *flat, Span run) {
    if (carrier->narrow)
        combine(carrier->backend, run, (Flat){carrier->narrow, ELEMENT_BF16}, 1,
                (Flat){flat, ELEMENT_F32}, 0, (Flat){0});
}

void carrier_unload(const Carrier *carrier, float *flat, Span run) {
    if (carrier->narrow)
        combine(carrier->backend, run, (Flat){flat, ELEMENT_F32}, 1,
                (Flat){carrier->narrow, ELEMENT_BF16}, 0, (Flat){0});
}
