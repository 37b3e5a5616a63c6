// A round of mode = server, on the ranks that hold the parameters.
#include "base/clock.h"
#include "parallel/server.h"

// A round ends with all waiting for the slowest, so it lasts at least this long, and this many
// pushes of each group, unless a stop or a checkpoint is due.
static const double ROUND_SECONDS = 1;
enum { ROUND_PUSHES = 64 };

static Span own_block(const Server *server, int bucket) {
    return bucket_shard(&server->parallel.network->buckets[bucket], server->servers,
                        server->world->rank - server->workers);
}

static void send_weights(const Server *server, const Carrier *carrier, Span workers) {
    const Network *network = server->parallel.network;
    for (int bucket = 0; bucket < network->bucket_count; bucket++) {
        carrier_load(carrier, network->values, own_block(server, bucket));
        server_move(server, MOVE_SEND, carrier, network->values, bucket, workers);
    }
}

static void move_gradients(const Server *server, Move move, Span members) {
    const Network *network = server->parallel.network;
    for (int bucket = network->bucket_count - 1; bucket >= 0; bucket--)
        server_move(server, move, &server->carrier, network->gradients, bucket, members);
}

static void apply(const Server *server, const Stretch *stretch, const Order *order) {
    const Network *network = server->parallel.network;
    const Optimizer *optimizer = server->parallel.optimizer;
    Backend *backend = network->backend;
    StepValues values =
        share_for_training(server->train, stretch, order->bunch, network->team).values;
    values.update =
        optimizer_step(server->train, values.update.rate, stretch->updates + order->applied);
    backend->set_step(backend, &values);
    for (int bucket = 0; bucket < network->bucket_count; bucket++)
        carrier_unload(&server->carrier, network->gradients, own_block(server, bucket));
    if (optimizer->squared_norm)
        backend->upload(backend, optimizer->squared_norm, &order->squared_norm, sizeof(double));
    optimizer_apply(optimizer, network->values, network->gradients);
}

static void obey(const Server *server, const Stretch *stretch, const Order *order) {
    Span members = server_members(server, order->group);
    if (order->kind == ORDER_FINISH) {
        send_weights(server, &server->exact, (Span){0, server->workers});
    } else if (order->kind == ORDER_WORK) {
        send_weights(server, &server->carrier, members);
        move_gradients(server, MOVE_EXPECT, members);
    } else {
        move_gradients(server, MOVE_RECEIVE, members);
        if (order->kind == ORDER_APPLY)
            apply(server, stretch, order);
    }
    comm_progress();
}

static void tell(const Server *server, const Order *order, Span ranks) {
    for (int64_t rank = ranks.first; rank < ranks.first + ranks.count; rank++)
        comm_send(server->control, order, sizeof *order, (int)rank, 0);
}

static void give(const Server *server, const Stretch *stretch, Order order) {
    order.applied = server->dispatcher.applied;
    order.dropped = server->dispatcher.dropped;
    if (order.kind == ORDER_WORK)
        tell(server, &order, server_members(server, order.group));
    else if (order.kind == ORDER_FINISH)
        tell(server, &order, (Span){0, server->workers});
    tell(server, &order, (Span){server->workers + 1, server->servers - 1});
    obey(server, stretch, &order);
}

// False if the round should end soon.
static bool take_push(Server *server, const Stretch *stretch, RowTotals *totals) {
    Push push;
    int sender = comm_receive(server->control, &push, sizeof push, COMM_ANY, 0).rank;
    int group = server_group_of(server, sender);
    int64_t bunch = server->dispatcher.groups[group].bunch;
    bool applies = dispatcher_accept(&server->dispatcher, group);
    give(server, stretch,
         (Order){applies ? ORDER_APPLY : ORDER_DROP, group, bunch,
                 .squared_norm = push.squared_norm});
    if (applies) {
        totals->loss += push.loss;
        totals->hits += push.hits;
    }
    if (push.bad_ranks > 0 && !totals->bad_step)
        totals->bad_step = stretch->bunches.first + bunch + 1;
    return !totals->bad_step && push.stopping_ranks == 0;
}

static bool is_time_to_meet(const Server *server, double seconds) {
    double every = server->train->checkpoint_every;
    return server->should_stop() || (every > 0 && seconds >= every) ||
           (seconds >= ROUND_SECONDS &&
            server->dispatcher.applied >= (int64_t)ROUND_PUSHES * server->groups);
}

static Trained lead(Server *server, const Stretch *stretch) {
    Dispatcher *dispatcher = &server->dispatcher;
    RowTotals totals = {0};
    double started = clock_seconds();
    dispatcher_begin(dispatcher, stretch->bunches.count);
    for (;;) {
        for (int group; (group = dispatcher_assign(dispatcher)) >= 0;)
            give(server, stretch,
                 (Order){ORDER_WORK, group, .bunch = dispatcher->groups[group].bunch});
        if (!dispatcher->busy)
            break;
        if (!take_push(server, stretch, &totals) ||
            is_time_to_meet(server, clock_seconds() - started))
            dispatcher->end = dispatcher->next;
    }
    give(server, stretch, (Order){.kind = ORDER_FINISH});
    return (Trained){dispatcher->applied, dispatcher->dropped, totals};
}

Trained server_hold_round(Server *server, const Stretch *stretch) {
    if (server->world->rank == server->workers)
        return lead(server, stretch);
    Order order;
    do {
        comm_receive(server->control, &order, sizeof order, server->workers, 0);
        obey(server, stretch, &order);
    } while (order.kind != ORDER_FINISH);
    return (Trained){order.applied, .dropped = order.dropped};
}
