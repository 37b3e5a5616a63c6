// IDX, the format of MNIST: 0, 0, a type, a count of dimensions, their sizes and the array, all
// big-endian.
#include "base/numbers.h"
#include "data/io/cache.h"
#include "data/part.h"

static bool parse_magic(const char *magic, NumberType *type) {
    static const struct {
        char code;
        NumberType type;
    } types[] = {{0x08, NUMBER_U8},  {0x09, NUMBER_I8},  {0x0b, NUMBER_I16},
                 {0x0c, NUMBER_I32}, {0x0d, NUMBER_F32}, {0x0e, NUMBER_F64}};
    if (magic[0] || magic[1] || magic[3] < 1 || magic[3] > MAX_DIMENSIONS)
        return false;
    for (int i = 0; i < COUNT_OF(types); i++) {
        *type = types[i].type;
        if (magic[2] == types[i].code)
            return true;
    }
    return false;
}

static bool recognises_idx(const Head *head) {
    NumberType type;
    return parse_magic(head->bytes, &type);
}

static Error *open_idx(PartSet *set, Part *part) {
    Grid grid = {.is_big_endian = true};
    TRY(cache_unpack(set->storage, part->source, &grid.blob));
    char header[4 + 4 * MAX_DIMENSIONS];
    TRY(blob_read(grid.blob, 0, header, 4));
    if (!parse_magic(header, &grid.type))
        return error_new("%s is not an IDX file", grid.blob->name);
    int dimensions = (unsigned char)header[3];
    grid.offset = 4 + 4 * dimensions;
    TRY(blob_read(grid.blob, 0, header, (size_t)grid.offset));
    int64_t sizes[MAX_DIMENSIONS];
    for (int i = 0; i < dimensions; i++)
        sizes[i] = (int64_t)bytes_to_integer(header + 4 + 4 * i, 4, true);
    return part_set_array(part, grid, sizes, dimensions);
}

const Format idx_format = {
    .name = "idx", .endings = ".idx -ubyte", .recognises = recognises_idx, .open = open_idx};
