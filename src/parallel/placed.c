// Whole layers on different ranks. A bunch goes up and down in pieces, so that the ranks work at
// the same time. The gradients of parameters, which nobody waits for, are then taken once over the
// whole bunch, so pieces need no buffers of their own and change no result.
#include "nn/bridge.h"
#include "parallel/ways.h"

enum { PIECES_A_RANK = 4, LEAST_PIECE_ROWS = 64 }; // for `auto`

typedef struct {
    Parallel parallel;
    const TrainSettings *train;
    Team *stages;
    int piece_rows;
    bool turns_at_once; // all its layers are at the top, so a piece can go straight back down
    Pass pass;          // at hand
} Placed;

static void go_up(void *context) {
    Placed *placed = context;
    pass_forward(placed->parallel.network, &placed->pass, NULL, NULL);
    pass_loss(placed->parallel.network, &placed->pass);
}

static void go_down(void *context) {
    Placed *placed = context;
    pass_backward(placed->parallel.network, &placed->pass, NULL, NULL);
}

static void learn(void *context) {
    Placed *placed = context;
    if (placed->pass.rows > placed->piece_rows)
        go_down(placed);
    step_update(placed->parallel.network, placed->parallel.optimizer, placed->stages);
}

static Pass pass_of_piece(const Placed *placed, const Share *share, int piece) {
    int first = piece * placed->piece_rows;
    Pass pass =
        network_pass(placed->parallel.network, MIN(placed->piece_rows, share->rows - first), true);
    pass.first = first;
    pass.wanted = pass.rows < share->rows ? GRADIENTS_OF_INPUTS : GRADIENTS_ALL;
    return pass;
}

static void run_piece(Placed *placed, Share share, int piece, Flow flow) {
    placed->pass = pass_of_piece(placed, &share, piece);
    share.values.first_sample += placed->pass.first;
    share.values.first_row += placed->pass.first;
    share_run(placed->pass.backend, &share, REPLAY_PIECES + 2 * piece + (int)flow,
              flow == FLOW_UP ? go_up : go_down, placed);
}

static void step(Placed *placed, Share share) {
    Network *network = placed->parallel.network;
    int pieces = (int)divide_up(share.rows, placed->piece_rows);
    for (int piece = 0; piece < pieces; piece++) {
        Pass pass = pass_of_piece(placed, &share, piece);
        bridges_expect(network->bridges, &pass);
    }
    for (int piece = 0; piece < pieces; piece++) {
        run_piece(placed, share, piece, FLOW_UP);
        if (placed->turns_at_once)
            run_piece(placed, share, piece, FLOW_DOWN);
    }
    for (int piece = 0; piece < pieces && !placed->turns_at_once; piece++)
        run_piece(placed, share, piece, FLOW_DOWN);
    placed->pass = network_pass(network, share.rows, true);
    placed->pass.wanted = GRADIENTS_OF_PARAMETERS;
    share_run(network->backend, &share, REPLAY_TRAINING, learn, placed);
}

static Trained train(Parallel *parallel, const Stretch *stretch) {
    Placed *placed = (Placed *)parallel;
    for (int64_t i = 0; i < stretch->bunches.count; i++)
        step(placed, share_for_training(placed->train, stretch, i, parallel->network->team));
    return (Trained){stretch->bunches.count, .totals = network_take_totals(parallel->network)};
}

// Whole multiples of the padding keep every piece as well aligned as the first.
static int choose_piece_rows(const ParallelRequest *request) {
    const Settings *settings = request->settings;
    int rows = request->largest_bunch, pieces = settings->parallel.pieces;
    if (way_find_batch_norm(&settings->net) || request->world->size == 1)
        return rows;
    if (!pieces)
        pieces = MAX(
            MIN(MIN(PIECES_A_RANK * request->world->size, MOST_PIECES), rows / LEAST_PIECE_ROWS),
            1);
    return MIN(padded_size((int)divide_up(rows, pieces)), rows);
}

static bool holds_only_the_top(const Network *network) {
    for (const Layer *layer = network->layers->above; layer->above; layer = layer->above)
        if (!layer->is_elsewhere && layer->above->is_elsewhere)
            return false;
    return true;
}

static const char *describe(Arena *arena, const Placed *placed) {
    const Network *network = placed->parallel.network;
    TextList stages = {0};
    for (const Layer *layer = network->layers->above; layer; layer = layer->above)
        if (!layer->below->kind || layer->holder != layer->below->holder)
            ARENA_PUSH(arena, stages.items, stages.count,
                       arena_format(arena, "from %s on rank %d", layer->name, layer->holder));
    int pieces = (int)divide_up(network->max_rows, placed->piece_rows);
    return arena_format(arena, "layers are placed: %s; a bunch goes through in %d piece%s",
                        text_join(arena, stages, ", "), pieces, pieces > 1 ? "s" : "");
}

Error *placed_open(Arena *arena, const ParallelRequest *request, Parallel **parallel) {
    Network *network = request->network;
    Placed *placed = ARENA_NEW(arena, Placed, 1);
    Team *alone;
    TRY(team_open(arena, comm_alone(arena), request->backend, &alone));
    TRY(team_open(arena, request->world, request->backend, &placed->stages));
    NetworkBuild build = way_build(request, alone, 1);
    build.holders = request->world;
    build.stages = placed->stages;
    TRY(network_build(arena, network, &build));
    placed->train = &request->settings->train;
    placed->piece_rows = choose_piece_rows(request);
    placed->turns_at_once = holds_only_the_top(network);
    placed->parallel =
        (Parallel){network, parameters_optimizer(arena, network, placed->train, 1, 0),
                   .train = train, .export_sum = way_export_own_sum};
    placed->parallel.description = describe(arena, placed);
    *parallel = &placed->parallel;
    return NULL;
}
