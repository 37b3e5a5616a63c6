// How the values of a parameter get in and out, as packed rows.
#pragma once

#include "nn/network.h"

// Puts rows `first` to first + count - 1 of a parameter, packed, into `values`.
typedef Error *RowSource(const void *context, int first, int count, float *values);

// `flat` is laid out like the network's values. This goes a few rows at a time, and hides the
// padding. Of a parameter that is spread over ranks, it copies the columns that this rank holds.
Error *parameter_upload(const Network *network, const Parameter *parameter, float *flat,
                        RowSource *source, const void *context) MUST_CHECK;

// Bring whole rows to rank 0, from wherever they are held, or from one rank. The other ranks make
// the same call, with NULL for `values`.
void parameter_collect(const Network *network, const Parameter *parameter, const float *flat,
                       Span rows, float *values);
void parameter_collect_from(const Network *network, const Parameter *parameter, const float *flat,
                            Comm *comm, int from, Span rows, float *values);
