// Usage: read_data CACHE FEATURES [LABELS]. Prints the seconds that opening the files and reading
// them through take, and the frames a second of scattered reads, as in training.
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "data/dataset.h"
#include "device/cores.h"

enum { RUN = 256 };

static Error *measure(const DatasetRequest *request) {
    SCOPED_ARENA(arena);
    double start = clock_seconds();
    Dataset *dataset;
    TRY(dataset_open(&arena, request, &dataset));
    int64_t run = MIN(RUN, dataset->frames), scattered = 0;
    FrameArrays into = {.features = ARENA_NEW(&arena, float, run * dataset->width),
                        .targets = ARENA_NEW(&arena, float, run * dataset->target_width)};
    for (int64_t first = 0; first < dataset->frames; first += run)
        TRY(dataset_read(dataset, first, MIN(run, dataset->frames - first), into));
    double middle = clock_seconds();
    for (; clock_seconds() < middle + 0.25; scattered += run)
        TRY(dataset_read(dataset, random() % (dataset->frames - run + 1), run, into));
    printf("%.6f %.0f\n", middle - start, (double)scattered / (clock_seconds() - middle));
    return NULL;
}

int main(int count, const char **arguments) {
    if (count < 3 || count > 4)
        return EXIT_USAGE;
    log_set_level(LOG_WARNINGS);
    cpu_set_t allowed = cores_allowed();
    CoreClaim claim = cores_claim("", &allowed);
    Error *error = measure(&(DatasetRequest){.cache_folder = arguments[1],
                                             .features = {arguments + 2, 1},
                                             .labels = {arguments + 3, count - 3},
                                             .targets = TARGETS_CLASSES,
                                             .threads = cores_share(&claim, 1, 0)});
    if (error)
        fprintf(stderr, "%s\n", error->message);
    return error ? EXIT_FAILED : EXIT_DONE;
}
