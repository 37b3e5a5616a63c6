#include "nn/parameter_rows.h"

#include <string.h>

#include "nn/parameters.h"

enum { COPIED_AT_ONCE = 1 << 18 }; // floats

static int rows_at_once(const Parameter *parameter) {
    return MIN(MAX(COPIED_AT_ONCE / parameter->cols, 1), parameter->rows);
}

static void copy_rows(float *to, size_t to_stride, const float *from, size_t from_stride,
                      size_t rows, size_t cols) {
    for (size_t row = 0; row < rows; row++)
        memcpy(to + row * to_stride, from + row * from_stride, cols * sizeof(float));
}

Error *parameter_upload(const Network *network, const Parameter *parameter, float *flat,
                        RowSource *source, const void *context) {
    SCOPED_ARENA(scratch);
    Backend *backend = network->backend;
    Span held = parameter->held;
    if (!held.count)
        return NULL;
    size_t cols = (size_t)parameter->cols, stride = (size_t)parameter_stride(parameter);
    int step = rows_at_once(parameter);
    bool lies_alike = stride == cols && held.count == parameter->cols;
    float *packed = ARENA_NEW(&scratch, float, step *cols);
    float *spread = lies_alike ? packed : ARENA_NEW(&scratch, float, step *stride);
    for (int first = 0; first < parameter->rows; first += step) {
        size_t rows = (size_t)MIN(step, parameter->rows - first);
        TRY(source(context, first, (int)rows, packed));
        if (!lies_alike)
            copy_rows(spread, stride, packed + held.first, cols, rows, (size_t)held.count);
        backend->upload(backend, flat + parameter->offset + first * stride, spread,
                        rows * stride * sizeof(float));
        comm_progress();
    }
    if (flat == network->values)
        backend->parameters_changed(backend, flat + parameter->offset, parameter->size);
    return NULL;
}

// Packs the columns that this rank holds.
static void download_rows(const Network *network, const Parameter *parameter, const float *flat,
                          Span wanted, float *values) {
    SCOPED_ARENA(scratch);
    Backend *backend = network->backend;
    size_t cols = (size_t)parameter->held.count, stride = (size_t)parameter_stride(parameter);
    int64_t step = MIN(rows_at_once(parameter), wanted.count);
    float *spread = stride == cols ? NULL : ARENA_NEW(&scratch, float, step *stride);
    for (int64_t done = 0; done < wanted.count; done += step) {
        size_t rows = (size_t)MIN(step, wanted.count - done);
        float *packed = values + done * cols;
        backend->download(backend, spread ? spread : packed,
                          flat + parameter->offset + (wanted.first + done) * stride,
                          rows * stride * sizeof(float));
        if (spread)
            copy_rows(packed, cols, spread, stride, rows, cols);
    }
}

void parameter_collect_from(const Network *network, const Parameter *parameter, const float *flat,
                            Comm *comm, int from, Span rows, float *values) {
    SCOPED_ARENA(scratch);
    if (comm->rank != 0 && comm->rank != from)
        return;
    Span cols = parameter->layer->is_split ? span_share(parameter->cols, comm->size, from)
                                           : (Span){0, parameter->cols};
    size_t count = (size_t)(rows.count * cols.count);
    bool is_direct = comm->rank == 0 && cols.count == parameter->cols;
    float *packed = is_direct ? values : ARENA_NEW(&scratch, float, count);
    if (comm->rank == from)
        download_rows(network, parameter, flat, rows, packed);
    if (comm->rank != 0) {
        comm_send(comm, packed, count * sizeof(float), 0, 0);
        return;
    }
    if (from != 0)
        comm_receive(comm, packed, count * sizeof(float), from, 0);
    if (!is_direct)
        copy_rows(values + cols.first, (size_t)parameter->cols, packed, (size_t)cols.count,
                  (size_t)rows.count, (size_t)cols.count);
}

void parameter_collect(const Network *network, const Parameter *parameter, const float *flat,
                       Span rows, float *values) {
    Comm *holders = network->holders;
    const Layer *layer = parameter->layer;
    if (!holders && values)
        download_rows(network, parameter, flat, rows, values);
    for (int rank = 0; holders && rank < holders->size; rank++)
        if (layer->is_split || layer->holder == rank)
            parameter_collect_from(network, parameter, flat, holders, rank, rows, values);
}
