// Products of bytes on AVX2, which can only sum them in 16 bits. With 7-bit operands four products
// fit (4 * 127 * 64 < 2^15), so nothing saturates, and a sum is widened once in eight bytes.
#include "cpu/integer.h"

#ifdef __x86_64__

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

enum { LEFT_LIMIT = 127, RIGHT_LIMIT = 64, DEPTH_BLOCK = 1024, PANEL = 16, KERNEL_ROWS = 4 };
_Static_assert(4 * LEFT_LIMIT * RIGHT_LIMIT <= INT16_MAX, "four products must fit in 16 bits");

// Both operands are packed alike: in panels of 16 lines (rows of the left, columns of the right),
// and in a panel, for each four steps of depth, the four bytes of each line.
typedef struct {
    int32_t lines[PANEL];
} Quad;

enum { PANEL_QUADS = DEPTH_BLOCK / 4 + 1 }; // odd, so that panels start in different cache sets

// For an operand whose lines lie side by side. `rows` are four steps of depth.
AVX2 INLINED void interleave(const __m128i rows[4], Quad *quad) {
    __m128i low = _mm_unpacklo_epi8(rows[0], rows[1]), high = _mm_unpackhi_epi8(rows[0], rows[1]);
    __m128i low2 = _mm_unpacklo_epi8(rows[2], rows[3]), high2 = _mm_unpackhi_epi8(rows[2], rows[3]);
    __m128i *to = (__m128i *)quad;
    to[0] = _mm_unpacklo_epi16(low, low2);
    to[1] = _mm_unpackhi_epi16(low, low2);
    to[2] = _mm_unpacklo_epi16(high, high2);
    to[3] = _mm_unpackhi_epi16(high, high2);
}

AVX2 static void pack_across(const char *from, size_t stride, int lines, int depth, Quad *panels) {
    static const char zeros[INTEGER_TILE];
    for (int step = 0; step < round_up(depth, 8); step += 4) {
        const char *starts[4];
        for (int i = 0; i < 4; i++)
            starts[i] = step + i < depth ? from + (step + i) * stride : zeros;
        for (int line = 0; line < lines; line += PANEL) {
            __m128i rows[4];
            for (int i = 0; i < 4; i++) {
                rows[i] = _mm_loadu_si128((const __m128i *)(starts[i] + line));
                __builtin_prefetch(starts[i] + line + 8 * stride);
            }
            interleave(rows, &panels[line / PANEL * PANEL_QUADS + step / 4]);
        }
    }
}

// For an operand whose lines run along the depth: 32 steps of four lines become eight quads' parts.
AVX2 INLINED void transpose(const __m256i rows[4], Quad *quads, int line) {
    __m256i low = _mm256_unpacklo_epi32(rows[0], rows[1]);
    __m256i high = _mm256_unpackhi_epi32(rows[0], rows[1]);
    __m256i low2 = _mm256_unpacklo_epi32(rows[2], rows[3]);
    __m256i high2 = _mm256_unpackhi_epi32(rows[2], rows[3]);
    __m256i parts[4] = {_mm256_unpacklo_epi64(low, low2), _mm256_unpackhi_epi64(low, low2),
                        _mm256_unpacklo_epi64(high, high2), _mm256_unpackhi_epi64(high, high2)};
    for (int i = 0; i < 4; i++)
        _mm256_storeu2_m128i((__m128i *)&quads[i + 4].lines[line], (__m128i *)&quads[i].lines[line],
                             parts[i]);
}

AVX2 static void pack_along(const char *from, size_t stride, int lines, int depth, Quad *panels) {
    const __m256i places = _mm256_setr_epi64x(0x0706050403020100, 0x0f0e0d0c0b0a0908,
                                              0x1716151413121110, 0x1f1e1d1c1b1a1918);
    for (int line = 0; line < lines; line += 4) {
        const char *starts[4];
        for (int i = 0; i < 4; i++)
            starts[i] = from + MIN(line + i, lines - 1) * stride;
        for (int step = 0; step < depth; step += 32) {
            __m256i inside = _mm256_cmpgt_epi8(_mm256_set1_epi8(MIN(depth - step, 32)), places);
            __m256i rows[4];
            for (int i = 0; i < 4; i++) {
                rows[i] = inside & _mm256_loadu_si256((const __m256i *)(starts[i] + step));
                __builtin_prefetch(starts[i] + step + 4 * stride);
            }
            transpose(rows, &panels[line / PANEL * PANEL_QUADS + step / 4], line % PANEL);
        }
    }
}

// Packs `depth` steps from `first` on, followed by zeros up to a multiple of 8.
static void pack(Bytes bytes, bool along, int lines, int first, int depth, Quad *panels) {
    const char *from = bytes.data;
    if (along)
        pack_along(from + first, bytes.stride, lines, depth, panels);
    else
        pack_across(from + (size_t)first * bytes.stride, bytes.stride, lines, depth, panels);
}

AVX2 INLINED __m256i eight_products(__m256i left, __m256i left2, const Quad *right, int half) {
    __m256i first = _mm256_maddubs_epi16(left, ((const __m256i *)&right[0])[half]);
    __m256i second = _mm256_maddubs_epi16(left2, ((const __m256i *)&right[1])[half]);
    return _mm256_madd_epi16(_mm256_add_epi16(first, second), _mm256_set1_epi16(1));
}

// Four rows of sums, from row `line` of a left panel, by one right panel.
AVX2 INLINED void kernel(const Quad *left, int line, const Quad *right, int quads, int32_t *sums,
                         size_t stride, bool adds) {
    __v8si totals[KERNEL_ROWS][2] = {0};
    for (int row = 0; row < KERNEL_ROWS; row++)
        __builtin_prefetch(sums + row * stride, 1);
    for (const Quad *end = right + quads; right < end; left += 2, right += 2)
        UNROLLED (row, KERNEL_ROWS) {
            __m256i first = _mm256_set1_epi32(left[0].lines[line + row]);
            __m256i second = _mm256_set1_epi32(left[1].lines[line + row]);
            totals[row][0] += (__v8si)eight_products(first, second, right, 0);
            totals[row][1] += (__v8si)eight_products(first, second, right, 1);
            // Keeps the compiler from starting every row at once, which runs out of registers.
            __asm__ volatile("" : "+x"(totals[row][0]), "+x"(totals[row][1]));
        }
    for (int row = 0; row < KERNEL_ROWS; row++)
        for (int half = 0; half < 2; half++) {
            __m256i *to = (__m256i *)(sums + row * stride) + half;
            if (adds)
                totals[row][half] += (__v8si)_mm256_loadu_si256(to);
            _mm256_storeu_si256(to, (__m256i)totals[row][half]);
        }
}

enum { PACKED_QUADS = INTEGER_TILE / PANEL * PANEL_QUADS };

AVX2 static void multiply_bytes(Cpu *cpu, const IntegerProduct *product, void *scratch) {
    (void)cpu;
    Quad *left = scratch, *right = left + PACKED_QUADS;
    int block =
        (int)round_up(divide_up(product->depth, divide_up(product->depth, DEPTH_BLOCK)), 32);
    for (int first = 0; first < product->depth; first += block) {
        int depth = MIN(block, product->depth - first), quads = (int)round_up(depth, 8) / 4;
        pack(product->left, !product->left.transposed, product->rows, first, depth, left);
        pack(product->right, product->right.transposed, product->cols, first, depth, right);
        for (int col = 0; col < product->cols; col += PANEL)
            for (int row = 0; row < product->rows; row += KERNEL_ROWS)
                kernel(left + row / PANEL * PANEL_QUADS, row % PANEL,
                       right + col / PANEL * PANEL_QUADS, quads,
                       product->sums + (size_t)row * product->stride + col, product->stride,
                       first > 0);
    }
}

const IntegerEngine avx2_integers = {
    "7-bit integers on AVX2",        LEFT_LIMIT,    RIGHT_LIMIT, 256,
    sizeof(Quad) * 2 * PACKED_QUADS, multiply_bytes};

#endif
