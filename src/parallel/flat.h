// Sums over runs of the flat fp32 buffers, and the form in which those runs travel.
#pragma once

#include "backend/backend.h"
#include "config/settings.h"

// output = a_factor * a + b_factor * b, over one run of each. `b` may be NULL.
void flat_combine(Backend *backend, Span run, float *output, float a_factor, const float *a,
                  float b_factor, const float *b);

// A flat buffer travels as it lies, or through a bf16 buffer of the same layout.
typedef struct {
    Backend *backend;
    Element element;
    char *narrow; // NULL in fp32
} Carrier;

Carrier carrier_new(Backend *backend, Wire wire, size_t count);

// What to send, or to receive into, for the value at `offset` of `flat`.
void *carrier_at(const Carrier *carrier, float *flat, int64_t offset);

// Before sending, and after receiving. In fp32 they do nothing.
void carrier_load(const Carrier *carrier, const float *flat, Span run);
void carrier_unload(const Carrier *carrier, float *flat, Span run);
