// Parameter servers: the last ranks hold the weights and the optimizer's sums, a block of each
// bucket apiece. The other ranks form groups, which are synchronous inside and asynchronous among
// themselves. All meet at the end of a round.
#include "parallel/server.h"

#include "parallel/ways.h"

static bool is_worker(const Server *server, int rank) {
    return rank < server->workers;
}

Span server_members(const Server *server, int group) {
    return span_share(server->workers, server->groups, group);
}

// The groups with one more member come first.
int server_group_of(const Server *server, int worker) {
    int size = server->workers / server->groups, larger = server->workers % server->groups;
    return worker < larger * (size + 1) ? worker / (size + 1) : (worker - larger) / size;
}

static Span shard_of(const Server *server, int rank, int bucket) {
    Span peers = is_worker(server, rank) ? server_members(server, server_group_of(server, rank))
                                         : (Span){server->workers, server->servers};
    return bucket_shard(&server->parallel.network->buckets[bucket], (int)peers.count,
                        (int)(rank - peers.first));
}

static void move_run(const Server *server, Move move, const Carrier *carrier, float *flat, Span run,
                     int peer, int tag) {
    void *values = carrier_at(carrier, flat, run.first);
    size_t size = (size_t)MAX(run.count, 0) * element_size(carrier->element);
    if (move == MOVE_SEND)
        team_send(server->world, values, size, peer, tag);
    else if (move == MOVE_EXPECT)
        team_expect(server->world, size, peer, tag);
    else
        team_receive(server->world, values, size, peer, tag);
}

void server_move(const Server *server, Move move, const Carrier *carrier, float *flat, int bucket,
                 Span peers) {
    Span own = shard_of(server, server->world->rank, bucket);
    for (int peer = (int)peers.first; peer < peers.first + peers.count; peer++) {
        Span other = shard_of(server, peer, bucket), run = {MAX(own.first, other.first), 0};
        run.count = MIN(own.first + own.count, other.first + other.count) - run.first;
        move_run(server, move, carrier, flat, run, peer, bucket);
    }
}

// Running moments have no gradient, so each group keeps its own through a round.
static void merge_moments(const Server *server, int64_t steps) {
    const Network *network = server->parallel.network;
    Span moments = {(int64_t)network->learning_count,
                    (int64_t)(network->changing_count - network->learning_count)};
    if (!moments.count)
        return;
    double own = server->group->rank == 0 ? (double)steps : 0, total = own;
    comm_sum(server->control, &total, 1, ELEMENT_F64);
    flat_combine(network->backend, moments, network->values, (float)(own / total), network->values,
                 0, NULL);
    team_all_reduce(server->world, network->values + moments.first, (size_t)moments.count,
                    ELEMENT_F32);
    team_join(server->world);
    network->backend->parameters_changed(network->backend, network->values + moments.first,
                                         (size_t)moments.count);
}

static Trained train(Parallel *parallel, const Stretch *stretch) {
    Server *server = (Server *)parallel;
    int64_t steps = 0;
    Trained trained = is_worker(server, server->world->rank)
                          ? server_work_round(server, stretch, &steps)
                          : server_hold_round(server, stretch);
    merge_moments(server, steps);
    return trained;
}

static void export_sum(Parallel *parallel, OptimizerSum sum) {
    const Server *server = (Server *)parallel;
    const Network *network = parallel->network;
    int own = server->world->rank;
    way_export_own_sum(parallel, sum);
    for (int bucket = 0; bucket < network->bucket_count; bucket++)
        for (int rank = server->workers; rank < server->world->size; rank++)
            if (own == 0 || own == rank)
                move_run(server, own ? MOVE_SEND : MOVE_RECEIVE, &server->exact, network->gradients,
                         shard_of(server, rank, bucket), own ? 0 : rank, bucket);
}

static const char *describe(Arena *arena, const Server *server) {
    return arena_format(arena, "%d worker%s in %d group%s, and %d parameter server%s, over MPI",
                        server->workers, server->workers > 1 ? "s" : "", server->groups,
                        server->groups > 1 ? "s" : "", server->servers,
                        server->servers > 1 ? "s" : "");
}

// Every rank lays the parameters out alike, so a bucket divides among a group of either size.
static Error *build_network(Arena *arena, const ParallelRequest *request, const Server *server,
                            Team *team) {
    int rank = request->world->rank, size = server->workers / server->groups;
    NetworkBuild build = way_build(request, team, team->size);
    build.fused_descent = false;
    build.bucket_parts = server->workers % server->groups ? size * (size + 1) : size;
    if (!is_worker(server, rank))
        build.max_rows = 1;
    TRY(network_build(arena, request->network, &build));
    Team scorers = {.rank = rank, .size = server->workers};
    request->network->scorers =
        is_worker(server, rank) ? arena_copy(arena, &scorers, sizeof scorers) : NULL;
    return NULL;
}

Error *server_open(Arena *arena, const ParallelRequest *request, Parallel **parallel) {
    const Settings *settings = request->settings;
    Network *network = request->network;
    Backend *backend = request->backend;
    Comm *world = request->world;
    int servers = settings->parallel.servers, workers = world->size - servers;
    Server *server = ARENA_NEW(arena, Server, 1);
    *server = (Server){.train = &settings->train,
                       .should_stop = request->should_stop,
                       .workers = workers,
                       .servers = servers,
                       .groups = settings->parallel.groups ? settings->parallel.groups : workers};
    bool works = is_worker(server, world->rank);
    server->control = comm_split(arena, world, 0);
    server->group =
        comm_split(arena, world, works ? server_group_of(server, world->rank) : world->rank);
    Team *team;
    TRY(team_open(arena, world, backend, &server->world));
    TRY(team_open(arena, server->group, backend, &team));
    TRY(comm_agree(world, build_network(arena, request, server, team)));
    server->carrier = carrier_new(backend, settings->parallel.wire, network->shared_count);
    server->exact = carrier_new(backend, WIRE_FP32, 0);
    server->dispatcher = dispatcher_new(arena, server->groups);
    server->parallel = (Parallel){
        network,
        works ? optimizer_new(arena, backend, server->train, NULL, 0)
              : parameters_optimizer(arena, network, server->train, servers, world->rank - workers),
        describe(arena, server),
        .hides_exchange = team_has_link(team),
        .paces_itself = true,
        .train = train,
        .export_sum = export_sum,
    };
    *parallel = &server->parallel;
    return NULL;
}
