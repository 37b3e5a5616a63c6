// All that this back end asks of oneDNN. Each call stays on its thread.
#include <dnnl.h>
#include <omp.h>

#include "cpu/integer.h"
#include "cpu/product.h"
#include "cpu/tile.h"

// oneDNN takes as many threads as OpenMP offers, and a task has one.
static int begin_call(void) {
    int offered = omp_get_max_threads();
    omp_set_num_threads(1);
    return offered;
}

static void end_call(Cpu *cpu, int offered, dnnl_status_t status) {
    omp_set_num_threads(offered);
    if (status != dnnl_success)
        cpu_fail(cpu, error_new("oneDNN could not multiply matrices (%s)",
                                status == dnnl_out_of_memory ? "out of memory" : "refused"));
}

static char order(bool transposed) {
    return transposed ? 'T' : 'N';
}

// Each of oneDNN's values has the bits of those that it includes.
static bool has(dnnl_cpu_isa_t instructions) {
#ifdef __x86_64__
    static _Atomic unsigned effective; // asking takes as long as a small product
    if (!effective)
        effective = dnnl_get_effective_cpu_isa();
    return !(instructions & ~effective);
#else
    (void)instructions;
    return false;
#endif
}

void multiply(Cpu *cpu, const Product *product) {
    Matrix left = product->left.matrix, right = product->right.matrix, output = product->output;
    int depth = product_depth(product);
    for (int row = 0; !depth && !product->adds && row < output.rows; row++)
        memset(row_of(output, row), 0, (size_t)output.cols * sizeof(float));
    if (!depth || !output.rows || !output.cols)
        return;
    if (has(dnnl_cpu_isa_avx512_core) && multiply_if_small(product))
        return;
    int offered = begin_call();
    end_call(cpu, offered,
             dnnl_sgemm(order(product->left.transposed), order(product->right.transposed),
                        output.rows, output.cols, depth, product->factor, left.data, left.stride,
                        right.data, right.stride, product->adds, output.data, output.stride));
}

// On AVX2, oneDNN packs only the operands of a large product. In others it walks down their columns
// where they lie, which no prefetcher follows, and at a stride such as 512 it loses a third of its
// speed to cache conflicts. Blocks that are copied row by row first have neither trouble.
static bool gains_by_copying(const Product *product) {
    enum { LEAST_ROWS = 8, LEAST_VALUES = 1 << 14, PACKED_FROM = 264 };
    Matrix output = product->output;
    return !product->right.transposed && output.rows >= LEAST_ROWS &&
           matrix_size(product->right.matrix) >= LEAST_VALUES &&
           matrix_size(output) < (double)PACKED_FROM * (output.rows + output.cols) &&
           has(dnnl_cpu_isa_avx2) && !has(dnnl_cpu_isa_avx512_core);
}

static Matrix copied(Matrix matrix, void *memory) {
    Matrix copy = matrix_packed(memory, matrix.rows, matrix.cols, ELEMENT_F32);
    copy.stride = (int)spread_stride(copy.cols, sizeof(float));
    for (int row = 0; row < copy.rows; row++)
        memcpy(row_of(copy, row), row_of(matrix, row), copy.cols * sizeof(float));
    return copy;
}

static Span block_of(int total, int number) {
    return share_in_units(total, CACHE_LINE_FLOATS, (int)divide_up(total, PRODUCT_BLOCK), number);
}

// Only a transposed left operand is walked down its columns.
static void multiply_block(Cpu *cpu, Product product, void *scratch) {
    Matrix left = product.left.matrix, output = product.output;
    if (!product.left.transposed || left.stride % (2 * PRODUCT_BLOCK) != 0) {
        multiply(cpu, &product);
        return;
    }
    for (int block = 0; block * PRODUCT_BLOCK < output.rows; block++) {
        Span rows = block_of(output.rows, block);
        product.left.matrix =
            copied(matrix_columns(left, (int)rows.first, (int)rows.count), scratch);
        product.output = matrix_rows(output, (int)rows.first, (int)rows.count);
        multiply(cpu, &product);
    }
}

void multiply_through(Cpu *cpu, const Product *product, void *scratch) {
    if (!gains_by_copying(product)) {
        multiply(cpu, product);
        return;
    }
    Matrix right = product->right.matrix;
    for (int strip = 0; strip * PRODUCT_BLOCK < right.cols; strip++) {
        Span cols = block_of(right.cols, strip);
        Product part = *product;
        part.output = matrix_columns(product->output, (int)cols.first, (int)cols.count);
        for (int block = 0; block * PRODUCT_BLOCK < right.rows; block++, part.adds = true) {
            Span depth = block_of(right.rows, block);
            Tile tile = {(int)depth.first, (int)depth.count, (int)cols.first, (int)cols.count};
            part.left.matrix = operand_lines(product->left, false, tile.first_row, tile.rows);
            part.right.matrix = copied(matrix_tile(right, tile), scratch);
            multiply_block(cpu, part, (char *)scratch + PRODUCT_SCRATCH / 2);
        }
    }
}

static void multiply_integers(Cpu *cpu, const IntegerProduct *product, void *scratch) {
    (void)scratch;
    Bytes left = product->left, right = product->right;
    const int32_t no_offset = 0;
    int offered = begin_call();
    end_call(cpu, offered,
             dnnl_gemm_u8s8s32(order(left.transposed), order(right.transposed), 'F', product->rows,
                               product->cols, product->depth, 1, left.data, left.stride, 0,
                               right.data, right.stride, 0, 0, product->sums, product->stride,
                               &no_offset));
}

const IntegerEngine onednn_integers = {"int8 on oneDNN", 255, 127, 64, 0, multiply_integers};

const IntegerEngine *integer_engine(void) {
    if (has(dnnl_cpu_isa_avx512_core_vnni) || has(dnnl_cpu_isa_avx2_vnni))
        return &onednn_integers;
#ifdef __x86_64__
    // fp32 on AVX-512 is as fast as bytes on AVX2.
    if (has(dnnl_cpu_isa_avx2) && !has(dnnl_cpu_isa_avx512_core))
        return &avx2_integers;
#endif
    return NULL;
}
