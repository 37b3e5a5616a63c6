// HTK: int32 frames, int32 period, int16 bytes a frame, int16 kind, and the frames. Big-endian,
// unless HTK was told to keep the machine's order.
#include "data/formats/htk.h"

#include <string.h>

#include "base/numbers.h"
#include "data/io/cache.h"

enum { HEADER_BYTES = 12, CHECKSUM_BYTES = 2 };
enum { WAVEFORM = 0, IREFC = 5, DISCRETE = 10, LAST_KIND = 11, KIND_MASK = 077 };
enum { COMPRESSED = 02000, HAS_CHECKSUM = 010000, HAS_VQ = 040000 };

typedef struct {
    int64_t frames, frame_bytes;
    int kind;
    bool is_big_endian;
} Header;

static Header parse_header(const char *bytes, bool is_big_endian) {
    return (Header){.frames = (int64_t)bytes_to_integer(bytes, 4, is_big_endian),
                    .frame_bytes = (int64_t)bytes_to_integer(bytes + 8, 2, is_big_endian),
                    .kind = (int)bytes_to_integer(bytes + 10, 2, is_big_endian),
                    .is_big_endian = is_big_endian};
}

static bool is_sane(Header header) {
    return header.frames <= INT32_MAX && header.frame_bytes && header.frame_bytes % 2 == 0 &&
           (header.kind & KIND_MASK) <= LAST_KIND;
}

// Some tools set the checksum's flag and write none.
static bool fits(Header header, uint32_t file_size) {
    uint32_t extra = file_size - (uint32_t)(HEADER_BYTES + header.frames * header.frame_bytes);
    return is_sane(header) && (!extra || (extra == CHECKSUM_BYTES && header.kind & HAS_CHECKSUM));
}

bool htk_header_fits(const char *bytes, uint32_t file_size) {
    return fits(parse_header(bytes, true), file_size) ||
           fits(parse_header(bytes, false), file_size);
}

// A compressed file starts with two vectors of floats, A and B, and holds A x - B as int16.
static Error *expand(const Grid *grid, float *values, int64_t rows) {
    SCOPED_ARENA(scratch);
    int columns = grid->columns;
    Grid scales = {.blob = grid->blob,
                   .offset = grid->header,
                   .step = grid->all_columns * (int64_t)sizeof(float),
                   .is_big_endian = grid->is_big_endian};
    scales = grid_slice(scales, 0, grid->first_column, columns);
    float *a = ARENA_NEW(&scratch, float, 2 * columns), *b = a + columns;
    TRY(grid_read(&scales, 0, 2, a));
    for (int64_t row = 0; row < rows; row++, values += columns)
        for (int i = 0; i < columns; i++)
            values[i] = (values[i] + b[i]) / a[i];
    return NULL;
}

Error *htk_open(const Blob *blob, Grid *grid, int64_t *frames) {
    char bytes[HEADER_BYTES];
    TRY(blob_read(blob, 0, bytes, sizeof bytes));
    Header header = parse_header(bytes, true), other = parse_header(bytes, false);
    if (!fits(header, (uint32_t)blob->size) && fits(other, (uint32_t)blob->size))
        header = other;
    int kind = header.kind & KIND_MASK, size = header.kind & COMPRESSED ? 2 : 4;
    if (is_sane(header) &&
        (kind == WAVEFORM || kind == IREFC || kind == DISCRETE || header.kind & HAS_VQ))
        return error_new("%s holds a waveform or codes, not features; run HCopy on it", blob->name);
    // The two vectors of a compressed file count as four frames.
    *frames = header.frames - (header.kind & COMPRESSED ? 4 : 0);
    if (!is_sane(header) || header.frame_bytes % size || *frames < 0)
        return error_new("%s is not an HTK feature file", blob->name);
    TRY(blob_expect(blob, HEADER_BYTES, header.frames, header.frame_bytes, "its frames"));
    if (!fits(header, (uint32_t)blob->size))
        return error_new("%s is longer than the %s frames that its header counts", blob->name,
                         text_count(*frames).text);
    *grid = (Grid){.blob = blob,
                   .offset = HEADER_BYTES + (header.frames - *frames) * header.frame_bytes,
                   .step = header.frame_bytes,
                   .columns = (int)header.frame_bytes / size,
                   .type = size == 2 ? NUMBER_I16 : NUMBER_F32,
                   .is_big_endian = header.is_big_endian,
                   .expand = size == 2 ? expand : NULL,
                   .header = HEADER_BYTES};
    grid->all_columns = grid->columns;
    return NULL;
}

const char *htk_key(Arena *arena, const char *path) {
    char *key = arena_format(arena, "%s", basename(path));
    for (int endings = text_ends_with(key, ".gz") ? 2 : 1; endings > 0; endings--) {
        char *dot = strrchr(key, '.');
        if (dot && dot != key)
            *dot = '\0';
    }
    return key;
}

static Error *open_htk(PartSet *set, Part *part) {
    SCOPED_ARENA(scratch);
    const Blob *blob;
    Grid grid = {0};
    int64_t frames = 0;
    TRY(cache_unpack(set->storage, part->source, &blob));
    TRY(htk_open(blob, &grid, &frames));
    part->keys_are_file_names = true;
    return part_add_sentence(set->arena, part, htk_key(&scratch, blob->name), grid, frames, false);
}

static bool recognises_htk(const Head *head) {
    return head->size >= HEADER_BYTES && htk_header_fits(head->bytes, head->file_size);
}

const Format htk_format = {.name = "htk",
                           .endings = ".htk .mfc .mfcc .fea .plp .fbk .fbank",
                           .recognises = recognises_htk,
                           .has_keys = true,
                           .open = open_htk};
