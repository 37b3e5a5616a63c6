// Checks collectives, messages and teams on every rank of a launch: comm_check SCENARIO.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "comm/team.h"
#include "math/random.h"

#define EXPECT(condition) expect(condition, #condition, __LINE__)

static void expect(bool holds, const char *condition, int line) {
    if (holds)
        return;
    fprintf(stderr, "comm_check.c:%d: %s\n", line, condition);
    _exit(EXIT_FAILED);
}

static void expect_success(Error *error) {
    expect(!error, error ? error->message : "", 0);
}

// Magnitudes differ so much that any other order of summation gives other bits.
static float sample(int rank, size_t index) {
    uint32_t bits = random_bits((uint64_t)rank, (uint32_t)index);
    return (float)((int)(bits >> 8) - (1 << 23)) / (float)(1 << (bits & 15));
}

static double load(const void *values, size_t index, Element element) {
    if (element == ELEMENT_F64)
        return ((const double *)values)[index];
    if (element == ELEMENT_F32)
        return ((const float *)values)[index];
    union {
        uint32_t bits;
        float value;
    } wide = {(uint32_t)((const uint16_t *)values)[index] << 16};
    return wide.value;
}

static double rounded(double value, Element element) {
    if (element != ELEMENT_BF16)
        return element == ELEMENT_F32 ? (float)value : value;
    int exponent;
    double fraction = frexp(value, &exponent);
    return ldexp(nearbyint(fraction * 256), exponent - 8);
}

static void *samples(Arena *arena, int rank, size_t count, Element element) {
    char *values = arena_alloc(arena, count, element_size(element));
    for (size_t i = 0; i < count; i++) {
        double wide = rounded(sample(rank, i), element);
        float narrow = (float)wide;
        const char *bytes = element == ELEMENT_F64   ? (char *)&wide
                            : element == ELEMENT_F32 ? (char *)&narrow
                                                     : (char *)&narrow + 2;
        memcpy(values + i * element_size(element), bytes, element_size(element));
    }
    return values;
}

static void expect_sums(const void *values, Span span, int ranks, Element element) {
    for (int64_t i = span.first; i < span.first + span.count; i++) {
        double sum = 0;
        for (int rank = 0; rank < ranks; rank++)
            sum = rounded(sum + rounded(sample(rank, i), element),
                          element == ELEMENT_F64 ? ELEMENT_F64 : ELEMENT_F32);
        EXPECT(load(values, i, element) == rounded(sum, element));
    }
}

static void expect_samples(const float *values, int rank, size_t count) {
    for (size_t i = 0; i < count; i++)
        EXPECT(values[i] == sample(rank, i));
}

static void check_sums(Arena *arena, Comm *world) {
    static const size_t counts[] = {0, 1, 3, 1025, 9001, 300007};
    for (Element element = ELEMENT_F32; element <= ELEMENT_F64; element++)
        for (int i = 0; i < COUNT_OF(counts); i++) {
            void *values = samples(arena, world->rank, counts[i], element);
            comm_sum(world, values, counts[i], element);
            expect_sums(values, (Span){0, (int64_t)counts[i]}, world->size, element);
        }
    double peaks[] = {world->rank, -1.0 - world->rank, world->rank == world->size / 2 ? -NAN : 1};
    comm_max(world, peaks, 3);
    EXPECT(peaks[0] == world->size - 1 && peaks[1] == -1 && isnan(peaks[2]));
}

static void check_copies(Arena *arena, Comm *world) {
    int last = world->size - 1;
    float *values = samples(arena, world->rank, 5000, ELEMENT_F32);
    comm_broadcast(world, values, 5000 * sizeof *values, last);
    expect_samples(values, last, 5000);

    // Rank 0 has nothing, and the shares grow from there.
    int64_t *starts = ARENA_NEW(arena, int64_t, world->size + 1);
    for (int rank = 0; rank <= last; rank++)
        starts[rank + 1] = starts[rank] + 40001 * rank;
    int *owners = ARENA_NEW(arena, int, starts[world->size]);
    for (int64_t i = starts[world->rank]; i < starts[world->rank + 1]; i++)
        owners[i] = world->rank;
    comm_all_gather(world, owners, sizeof *owners, starts);
    for (int rank = 0; rank <= last; rank++)
        for (int64_t i = starts[rank]; i < starts[rank + 1]; i++)
            EXPECT(owners[i] == rank);

    Comm *half = comm_split(arena, world, world->rank % 2);
    EXPECT(half->rank == world->rank / 2 && half->size == (world->size + 1 - world->rank % 2) / 2);
    double odd_ones = world->rank % 2;
    comm_sum(half, &odd_ones, 1, ELEMENT_F64);
    EXPECT(odd_ones == world->rank % 2 * half->size);
    EXPECT(comm_split_by_node(arena, world)->size == world->size);
}

static void check_agreement(Arena *arena, Comm *world) {
    expect_success(comm_agree(world, NULL));
    Error *error = comm_agree(world, error_usage("all alike"));
    EXPECT(error && error->status == EXIT_USAGE && strcmp(error->message, "all alike") == 0);
    error_free(error);
    if (world->size == 1)
        return;
    error = comm_agree(world, world->rank == 0   ? NULL
                              : world->rank == 1 ? error_usage("first")
                                                 : error_new("later"));
    const char *named = arena_format(arena, "rank 1 on %s: first", comm_host(world, 1));
    EXPECT(error && error->status == EXIT_USAGE && strcmp(error->message, named) == 0);
    error_free(error);
}

static void check_messages(Arena *arena, Comm *world) {
    enum { COUNT = 200000, SIZE = COUNT * sizeof(float) };
    float *own = samples(arena, world->rank, COUNT, ELEMENT_F32),
          *got = arena_alloc(arena, SIZE, 1);
    if (world->rank > 0)
        comm_send(world, own, sizeof *own * world->rank, 0, 10 + world->rank);
    for (int i = 1; world->rank == 0 && i < world->size; i++) {
        Envelope envelope = comm_receive(world, got, SIZE, COMM_ANY, COMM_ANY);
        EXPECT(envelope.tag == 10 + envelope.rank && envelope.size == sizeof *got * envelope.rank);
        expect_samples(got, envelope.rank, envelope.rank);
    }
    expect_success(comm_agree(world, NULL));

    int next = (world->rank + 1) % world->size;
    int previous = (world->rank + world->size - 1) % world->size;
    Transfer *receive = comm_start_receive(world, got, SIZE, previous, 1);
    Transfer *send = comm_start_send(world, own, SIZE, next, 1);
    EXPECT(transfer_finish(receive).size == SIZE);
    expect_samples(got, previous, COUNT);
    transfer_finish(send);
    EXPECT(comm_traffic().bytes_sent >= SIZE);
}

// A stand-in for a GPU. It keeps its bytes inverted, so that only copies give the right values.
static void copy_inverted(Backend *backend, void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = (char)(((const char *)from)[i] ^ (backend->is_host ? 0 : -1));
}

static void *flip(Backend *backend, void *values, size_t size) {
    copy_inverted(backend, values, values, size);
    return values;
}

static void call_at_once(Backend *backend, void (*function)(void *), const void *arguments,
                         size_t size) {
    (void)backend;
    SCOPED_ARENA(arena);
    function(arena_copy(&arena, arguments, size));
}

static Backend fake_gpu(const char *identity) {
    return (Backend){.identity = identity,
                     .upload = copy_inverted,
                     .download = copy_inverted,
                     .host_call = call_at_once};
}

static void check_team_collectives(Team *team, Backend *backend, size_t count, Element element) {
    SCOPED_ARENA(arena);
    size_t total = count * (size_t)team->size, size = total * element_size(element);
    void *arrays[3];
    for (int i = 0; i < 3; i++)
        arrays[i] = flip(backend, samples(&arena, team->rank, total, element), size);
    team_all_reduce(team, arrays[0], total, element);
    team_reduce_scatter(team, arrays[1], count, element);
    team_reduce_scatter(team, arrays[2], count, element);
    team_all_gather(team, arrays[2], count, element);
    team_join(team);
    Span all = {0, (int64_t)total}, own = span_share(all.count, team->size, team->rank);
    for (int i = 0; i < 3; i++)
        expect_sums(flip(backend, arrays[i], size), i == 1 ? own : all, team->size, element);
}

static void check_team_copies(Team *team, Backend *backend) {
    enum { COUNT = 50000, SIZE = COUNT * sizeof(float), PARCELS = 3 };
    SCOPED_ARENA(arena);
    if (team->size == 1)
        return;
    float *values;
    // All send before any receives, and spoil what they sent.
    int previous = (team->rank + team->size - 1) % team->size;
    for (int tag = 0; tag < PARCELS; tag++) {
        values = flip(backend, samples(&arena, team->rank + tag, COUNT, ELEMENT_F32), SIZE);
        team_send(team, values, SIZE, (team->rank + 1) % team->size, tag);
        memset(values, 0, SIZE);
    }
    for (int tag = PARCELS - 1; tag >= 0; tag--) {
        team_receive(team, values, SIZE, previous, tag);
        expect_samples(flip(backend, values, SIZE), previous + tag, COUNT);
    }
}

static void check_teams(Comm *world) {
    Backend backends[] = {fake_gpu(NULL), fake_gpu("shared")};
    backends[0].is_host = true;
    for (Backend *backend = backends; backend < backends + 2; backend++) {
        SCOPED_ARENA(scope);
        Team *team;
        expect_success(team_open(&scope, world, backend, &team));
        check_team_collectives(team, backend, 3, ELEMENT_F64);
        check_team_collectives(team, backend, 70001, ELEMENT_F32);
        check_team_collectives(team, backend, 20001, ELEMENT_BF16);
        check_team_copies(team, backend);
    }
}

static int link_calls;
static bool link_is_missing;

static void count_collective(DeviceLink *link, void *values, size_t count, Element element) {
    (void)link, (void)values, (void)count, (void)element;
    link_calls++;
}

static void join_nothing(DeviceLink *link) {
    (void)link;
}

static Error *make_link_id(Backend *backend, LinkId *id) {
    snprintf(id->bytes, sizeof id->bytes, "%s", backend->identity);
    return link_is_missing ? error_new("no library") : NULL;
}

static Error *open_link(Backend *backend, const LinkId *id, int rank, int ranks,
                        DeviceLink **opened) {
    static DeviceLink link = {count_collective, count_collective, count_collective, join_nothing};
    (void)backend;
    EXPECT(strcmp(id->bytes, "gpu 0") == 0 && rank < ranks);
    *opened = &link;
    return NULL;
}

static void expect_transport(Comm *world, int gpu, const char *words, int calls) {
    SCOPED_ARENA(arena);
    Backend backend = fake_gpu(arena_format(&arena, "gpu %d", gpu));
    backend.link_id = make_link_id;
    backend.link_open = open_link;
    Team *team;
    expect_success(team_open(&arena, world, &backend, &team));
    EXPECT(strstr(team->transport, words) != NULL);
    link_calls = 0;
    team_all_reduce(team, &(float){0}, 1, ELEMENT_F32);
    team_join(team);
    EXPECT(link_calls == calls);
    check_team_copies(team, &backend);
}

static void check_links(Comm *world) {
    expect_transport(world, 0, "shares its GPU with rank 0", 0);
    link_is_missing = world->rank == 1;
    expect_transport(world, world->rank, "no library", 0);
    link_is_missing = false;
    expect_transport(world, world->rank, "NCCL", 1);
}

// Enough for several rounds of pieces.
static void check_long_sum(Arena *arena, Comm *world) {
    enum { COUNT = 9000001 };
    float *values = samples(arena, world->rank, COUNT, ELEMENT_F32);
    comm_sum(world, values, COUNT, ELEMENT_F32);
    expect_sums(values, (Span){0, COUNT}, world->size, ELEMENT_F32);
}

static void await_arrival(const volatile char *byte) {
    while (*byte == 0)
        usleep(1000);
}

// Bytes arrive while this thread keeps out of MPI; otherwise this never ends.
static void check_background(Arena *arena, Comm *world) {
    enum { SIZE = 4 << 20 };
    int other = 1 - world->rank;
    char *both = arena_alloc(arena, 2, SIZE);
    char *own = memset(both + world->rank * SIZE, 1, SIZE), *theirs = both + other * SIZE;
    Transfer *receive = comm_start_receive(world, theirs, SIZE, other, 0);
    expect_success(comm_agree(world, NULL));
    usleep(20000 * world->rank);
    Transfer *send = comm_start_send(world, own, SIZE, other, 0);
    await_arrival(theirs + SIZE - 1);
    transfer_finish(receive);
    transfer_finish(send);

    memset(theirs, 0, SIZE);
    static Backend host = {.is_host = true};
    Team *team;
    expect_success(team_open(arena, world, &host, &team));
    team_all_gather(team, both, SIZE / sizeof(float), ELEMENT_F32);
    await_arrival(theirs + SIZE - 1);
    team_join(team);
    EXPECT(memcmp(own, theirs, SIZE) == 0);
}

// Pages that are never written take no memory, so only the receiver needs 2 GB.
static void check_huge_message(Arena *arena, Comm *world) {
    size_t size = ((size_t)1 << 31) + 5;
    char *bytes = arena_alloc(arena, size + 9, 1);
    if (world->rank == 0) {
        bytes[0] = bytes[size / 2] = bytes[size - 1] = bytes[size] = 7;
        comm_send(world, bytes, size, 1, 0);
    } else {
        EXPECT(comm_receive(world, bytes, size + 9, 0, 0).size == size);
        EXPECT(bytes[0] == 7 && bytes[size / 2] == 7 && bytes[size - 1] == 7 && bytes[size] == 0);
    }
}

int main(int argc, char **argv) {
    SCOPED_ARENA(arena);
    Comm *world;
    expect_success(comm_start(&arena, &world));
    const char *scenario = argc > 1 ? argv[1] : "";
    if (strcmp(scenario, "long") == 0) {
        check_long_sum(&arena, world);
    } else if (strcmp(scenario, "background") == 0) {
        check_background(&arena, world);
    } else if (strcmp(scenario, "huge") == 0) {
        check_huge_message(&arena, world);
    } else {
        comm_watch(world, 60, NULL);
        check_sums(&arena, world);
        check_copies(&arena, world);
        check_agreement(&arena, world);
        check_teams(world);
        if (world->size > 1) {
            check_messages(&arena, world);
            check_links(world);
        }
    }
    expect_success(comm_agree(world, NULL));
    if (world->rank == 0)
        printf("%d ranks passed\n", world->size);
    return EXIT_DONE;
}
