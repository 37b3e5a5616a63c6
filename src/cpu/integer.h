// Exact products of unsigned by signed bytes, on the calling thread.
#pragma once

#include "cpu/state.h"

// Rows of bytes. After the last, INTEGER_SLACK more may be read.
typedef struct {
    const void *data;
    int stride;
    bool transposed;
} Bytes;

enum { INTEGER_SLACK = 64, INTEGER_TILE = 512 };

// sums = left x right, of at most INTEGER_TILE rows and columns. Only one operand is transposed.
typedef struct {
    Bytes left, right;
    int rows, cols, depth;
    int32_t *sums; // with room for rows and columns up to the next multiple of 16
    int stride;
} IntegerProduct;

struct IntegerEngine {
    const char *name;
    int left_limit;          // left operands run from 0 to this
    int right_limit;         // right operands run from minus this to this
    int beats_winograd_from; // so many output channels of a convolution
    size_t scratch_size;
    void (*multiply)(Cpu *cpu, const IntegerProduct *product, void *scratch);
};

// Needs VNNI or AMX: without them its sums of large bytes saturate.
extern const IntegerEngine onednn_integers;

#ifdef __x86_64__
extern const IntegerEngine avx2_integers;
#endif

// The engine that beats fp32 on this processor, or NULL.
const IntegerEngine *integer_engine(void);
