// weights_distance A B START LIMIT
// Succeeds if the parameters of two weight files differ by at most LIMIT times the size of the
// update from START to B. With "-" for START, the measure is the size of B itself.
#include <stdlib.h>
#include <string.h>

#include "model/model_file.h"

typedef struct {
    float *values;
    size_t count;
} Parameters;

static Error *read_all(Arena *arena, const char *path, Parameters *all) {
    ModelFile *file;
    TRY(model_file_open(arena, path, &file));
    for (int i = 0; i < file->weights.count; i++) {
        for (Role role = 0; role < ROLE_COUNT; role++) {
            const StoredTensor *tensor = &file->weights.layers[i].tensors[role];
            size_t count = (size_t)tensor->rows * tensor->cols;
            if (!count)
                continue;
            all->values = arena_reserve(arena, all->values, all->count + count, sizeof(float));
            TRY(tensor->read(tensor->context, 0, tensor->rows, all->values + all->count));
            all->count += count;
        }
    }
    return NULL;
}

static Error *compare(char **words) {
    SCOPED_ARENA(arena);
    Parameters a = {0}, b = {0}, start = {0};
    TRY(read_all(&arena, words[0], &a));
    TRY(read_all(&arena, words[1], &b));
    if (strcmp(words[2], "-") != 0)
        TRY(read_all(&arena, words[2], &start));
    if (a.count != b.count || (start.values && start.count != b.count))
        return error_new("the files have different numbers of parameters");
    double miss = 0, update = 0;
    for (size_t i = 0; i < a.count; i++) {
        miss += pow(a.values[i] - b.values[i], 2);
        update += pow(b.values[i] - (start.values ? start.values[i] : 0), 2);
    }
    double distance = sqrt(miss / update);
    printf("%.3g\n", distance);
    return distance <= strtod(words[3], NULL)
               ? NULL
               : error_new("%s and %s differ by more than %s", words[0], words[1], words[3]);
}

int main(int argc, char **argv) {
    Error *error =
        argc == 5 ? compare(argv + 1) : error_usage("usage: weights_distance A B START LIMIT");
    if (error)
        fprintf(stderr, "%s\n", error->message);
    int status = error ? (int)error->status : 0;
    error_free(error);
    return status;
}
