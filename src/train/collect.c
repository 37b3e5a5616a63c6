#include "train/collect.h"

// What rank 0 is about to fetch.
typedef struct {
    int list, tensor; // a list of -1: nothing more
    Span runs;
} Wish;

typedef struct {
    Comm *world;
    Backend *backend;
    Wish wish;
    TensorSource source;
} Announced;

bool collect_exceeds(Comm *world, const TensorList *lists, int count, double limit) {
    double bytes = 0;
    for (int list = 0; list < count; list++)
        for (int i = 0; i < lists[list].count; i++)
            if (lists[list].items[i].source.fetch)
                bytes += (double)tensor_size(&lists[list].items[i]) * sizeof(float);
    bool exceeds = bytes > limit;
    comm_broadcast(world, &exceeds, sizeof exceeds, 0);
    return exceeds;
}

void collect_copy(Arena *arena, Comm *world, const TensorList *lists, int count) {
    for (int list = 0; list < count; list++)
        tensors_fetch(arena, lists[list], world->rank == 0);
}

static Error *fetch_together(Comm *world, Backend *backend, TensorSource source, Span runs,
                             float *values) {
    Error *error = source.fetch(source.context, runs, values);
    return comm_agree(world, error_first(error, backend->wait(backend)));
}

static Error *announce_and_fetch(const void *context, Span runs, float *values) {
    const Announced *announced = context;
    Wish wish = announced->wish;
    wish.runs = runs;
    comm_broadcast(announced->world, &wish, sizeof wish, 0);
    return fetch_together(announced->world, announced->backend, announced->source, runs, values);
}

static void supply(Comm *world, Backend *backend, const TensorList *lists) {
    for (;;) {
        Wish wish;
        comm_broadcast(world, &wish, sizeof wish, 0);
        if (wish.list < 0)
            return;
        TensorSource source = lists[wish.list].items[wish.tensor].source;
        error_free(fetch_together(world, backend, source, wish.runs, NULL)); // rank 0 reports it
    }
}

Error *collect_stream(Comm *world, const TensorList *lists, int count, Backend *backend,
                      Error *(*write)(void *context), void *context) {
    SCOPED_ARENA(scratch);
    if (world->rank != 0) {
        supply(world, backend, lists);
        return NULL;
    }
    for (int list = 0; list < count; list++) {
        for (int i = 0; i < lists[list].count; i++) {
            TensorSource *source = &lists[list].items[i].source;
            Announced announced = {world, backend, {list, .tensor = i}, *source};
            if (source->fetch)
                *source = (TensorSource){announce_and_fetch,
                                         arena_copy(&scratch, &announced, sizeof announced),
                                         source->run_size};
        }
    }
    Error *error = write(context);
    comm_broadcast(world, &(Wish){.list = -1}, sizeof(Wish), 0);
    return error;
}
