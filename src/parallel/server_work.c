// A round of mode = server, on a worker. The members of a group each deal with the servers for
// their own shard of a bucket. Weights arrive while the layers below them go forward, and gradients
// leave while those below go backward.
#include "parallel/server.h"
#include "parallel/shards.h"

typedef struct {
    const Server *server;
    const Carrier *carrier;
    int pulled;             // the buckets below this one have their weights
    int reducing, unpushed; // the buckets from these on are being summed, and have left
} Visit;

static void move(const Visit *visit, Move kind, float *flat, int bucket) {
    const Server *server = visit->server;
    server_move(server, kind, visit->carrier, flat, bucket,
                (Span){server->workers, server->servers});
}

static Visit begin_visit(const Server *server, const Carrier *carrier) {
    const Network *network = server->parallel.network;
    Visit visit = {server, carrier, 0, network->bucket_count, network->bucket_count};
    for (int bucket = 0; bucket < network->bucket_count; bucket++)
        move(&visit, MOVE_EXPECT, network->values, bucket);
    return visit;
}

static void pull(void *context, int layer) {
    Visit *visit = context;
    const Network *network = visit->server->parallel.network;
    for (; visit->pulled < network->bucket_count; visit->pulled++) {
        const Bucket *bucket = &network->buckets[visit->pulled];
        if (bucket->lowest_layer > layer)
            return;
        move(visit, MOVE_RECEIVE, network->values, visit->pulled);
        shards_start_gather(network, visit->carrier, network->values, bucket);
        team_join(network->team);
        carrier_unload(visit->carrier, network->values, whole_bucket(bucket));
        network->backend->parameters_changed(network->backend, network->values + bucket->offset,
                                             bucket->size);
    }
}

static void push_reduced(Visit *visit) {
    const Network *network = visit->server->parallel.network;
    if (visit->unpushed > visit->reducing)
        team_join(network->team);
    while (visit->unpushed > visit->reducing)
        move(visit, MOVE_SEND, network->gradients, --visit->unpushed);
}

// In a group, a bucket is summed during the next layer's work, and leaves after it.
static void push(void *context, int layer) {
    Visit *visit = context;
    const Network *network = visit->server->parallel.network;
    push_reduced(visit);
    while (visit->reducing > 0 && network->buckets[visit->reducing - 1].lowest_layer >= layer)
        shards_start_reduce(network, visit->carrier, &network->buckets[--visit->reducing]);
    if (network->team->size == 1)
        push_reduced(visit);
}

static double measure_shards(const Server *server) {
    const Network *network = server->parallel.network;
    Backend *backend = network->backend;
    double *on_device = server->parallel.optimizer->squared_norm, sum = 0;
    if (!on_device)
        return 0;
    backend->zero(backend, on_device, sizeof sum);
    for (int bucket = 0; bucket < network->bucket_count; bucket++) {
        Span shard = own_shard(network, &network->buckets[bucket]);
        carrier_unload(&server->carrier, network->gradients, shard);
        backend->add_squares(backend, network->gradients + shard.first, (size_t)shard.count,
                             on_device);
    }
    backend->download(backend, &sum, on_device, sizeof sum);
    return sum;
}

// The step is cut at every bucket, so there is nothing to gain from replaying it.
static void work(const Server *server, const Stretch *stretch, int64_t bunch) {
    Network *network = server->parallel.network;
    Visit visit = begin_visit(server, &server->carrier);
    Share share = share_for_training(server->train, stretch, bunch, network->team);
    Pass pass = network_pass(network, share.rows, true);
    network->backend->set_step(network->backend, &share.values);
    pass_forward(network, &pass, pull, &visit);
    pass_loss(network, &pass);
    pass_backward(network, &pass, push, &visit);
    push_reduced(&visit);
    RowTotals totals = network_take_totals(network);
    Push report = {totals.loss, totals.hits, measure_shards(server), totals.bad_step != 0,
                   server->should_stop()};
    comm_sum(server->group, &report, sizeof report / sizeof(double), ELEMENT_F64);
    if (server->group->rank == 0)
        comm_send(server->control, &report, sizeof report, server->workers, 0);
    comm_progress();
}

Trained server_work_round(Server *server, const Stretch *stretch, int64_t *steps) {
    Order order;
    for (;; ++*steps) {
        comm_receive(server->control, &order, sizeof order, server->workers, 0);
        if (order.kind == ORDER_FINISH)
            break;
        work(server, stretch, order.bunch);
    }
    Visit visit = begin_visit(server, &server->exact);
    pull(&visit, server->parallel.network->layer_count);
    return (Trained){order.applied, .dropped = order.dropped};
}
