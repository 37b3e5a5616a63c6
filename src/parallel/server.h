// What the servers and the workers of mode = server share. The workers come first among the ranks.
// The first server is the chief: it hands out the bunches and judges the pushes, and the other
// servers do as it does, in the same order.
#pragma once

#include "parallel/dispatcher.h"
#include "parallel/flat.h"
#include "parallel/parallel.h"

typedef enum {
    ORDER_WORK,  // the servers send a group the weights, and it pushes the gradient of a bunch
    ORDER_APPLY, // the servers take a group's push
    ORDER_DROP,  // or receive it in vain
    ORDER_FINISH // the servers send every group the weights, in fp32, and the round is over
} OrderKind;

// From the chief.
typedef struct {
    OrderKind kind;
    int group;
    int64_t bunch;            // from the start of the stretch
    int64_t applied, dropped; // so far in this round
    double squared_norm;      // of the gradient, for clipping
} Order;

// From a group's first rank to the chief, after the gradient.
typedef struct {
    double loss, hits, squared_norm;
    double bad_ranks, stopping_ranks; // whose loss was not finite; that were asked to stop
} Push;

typedef struct {
    Parallel parallel;
    const TrainSettings *train;
    bool (*should_stop)(void);
    int workers, servers, groups;
    Comm *control; // for orders and pushes
    Comm *group;   // a server is alone in its own
    Team *world;   // for weights and gradients
    Carrier carrier, exact;
    Dispatcher dispatcher; // the chief's
} Server;

// The ranks of a group, and the group of a rank.
Span server_members(const Server *server, int group);
int server_group_of(const Server *server, int worker);

typedef enum { MOVE_SEND, MOVE_EXPECT, MOVE_RECEIVE } Move;

// Exchanges with each of `peers` the run of a bucket that both are in charge of.
void server_move(const Server *server, Move move, const Carrier *carrier, float *flat, int bucket,
                 Span peers);

// A round, on each kind of rank. `steps` receives how many a worker has made.
Trained server_hold_round(Server *server, const Stretch *stretch);
Trained server_work_round(Server *server, const Stretch *stretch, int64_t *steps);
