// Times the exchanges of one step of the speech net, ours against the MPI library's own:
// make build/tests/comm/exchange_bench && mpiexec -n 2 build/tests/comm/exchange_bench
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "comm/team.h"

static const int LAYERS[] = {2048 * 8991, 2048 * 2048, 2048 * 2048, 2048 * 2048,
                             2048 * 2048, 2048 * 2048, 429 * 2048};
enum { ROUNDS = 7, TINY_CALLS = 700 };

typedef void Exchange(Team *team, float *values, int share);

static void our_reduce(Team *team, float *values, int share) {
    team_reduce_scatter(team, values, (size_t)share, ELEMENT_F32);
}

static void our_gather(Team *team, float *values, int share) {
    team_all_gather(team, values, (size_t)share, ELEMENT_F32);
}

static void library_reduce(Team *team, float *values, int share) {
    (void)team;
    MPI_Reduce_scatter_block(MPI_IN_PLACE, values, share, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void library_gather(Team *team, float *values, int share) {
    (void)team;
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_FLOAT, values, share, MPI_FLOAT, MPI_COMM_WORLD);
}

static void our_tiny_sums(Team *team, float *values, int share) {
    (void)share;
    for (int i = 0; i < TINY_CALLS / COUNT_OF(LAYERS); i++) {
        team_all_reduce(team, values, 4, ELEMENT_F32);
        team_join(team);
    }
}

static void report(Team *team, float *values, const char *name, Exchange *exchange) {
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double began = clock_seconds();
        float *layer = values;
        for (int i = 0; i < COUNT_OF(LAYERS); layer += LAYERS[i++])
            exchange(team, layer, LAYERS[i] / team->size);
        team_join(team);
        best = fmin(best, clock_seconds() - began);
    }
    if (team->rank == 0)
        printf("%-28s %8.1f ms\n", name, 1e3 * best);
}

int main(void) {
    SCOPED_ARENA(arena);
    Comm *world;
    Team *team;
    Backend host = {.is_host = true};
    if (comm_start(&arena, &world) || world->size == 1 || team_open(&arena, world, &host, &team)) {
        fputs("run this under mpiexec, on two ranks or more\n", stderr);
        return EXIT_USAGE;
    }
    size_t count = 0;
    for (int i = 0; i < COUNT_OF(LAYERS); i++)
        count += (size_t)LAYERS[i];
    float *values = memset(ARENA_NEW(&arena, float, count), 0x20, count * sizeof(float));
    report(team, values, "reduce-scatter", our_reduce);
    report(team, values, "MPI_Reduce_scatter_block", library_reduce);
    report(team, values, "all-gather", our_gather);
    report(team, values, "MPI_Allgather", library_gather);
    report(team, values, "700 tiny all-reduces", our_tiny_sums);
    return EXIT_DONE;
}
