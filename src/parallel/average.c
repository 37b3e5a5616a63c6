// Model averaging: each rank trains alone on its share of every bunch of a block, and then all take
// the mean. Block momentum (BMUF; Chen and Huo, 2016) starts the next block further along the way
// that the mean has just gone.
#include "parallel/average.h"

#include <inttypes.h>

#include "parallel/ways.h"

// `block = auto`. Momentum remembers about as many blocks as there are ranks, and an epoch should
// be several times that long.
enum { BLOCKS_AN_EPOCH_AND_RANK = 4, FEWEST_BLOCK_STEPS = 4, LARGEST_BLOCK = 120000 };

enum { MERGED_AT_ONCE = 1 << 18 };

static Span run_of(size_t count) {
    return (Span){0, (int64_t)count};
}

static void note_new_values(const Network *network) {
    network->backend->parameters_changed(network->backend, network->values,
                                         network->changing_count);
}

// Running moments get no momentum, which could make a variance negative.
static void begin_block(Average *average) {
    const Network *network = average->parallel.network;
    flat_combine(network->backend, run_of(network->changing_count), average->common, 1,
                 network->values, 0, NULL);
    if (average->momentum > 0) {
        flat_combine(network->backend, run_of(network->learning_count), network->values, 1,
                     network->values, average->momentum, average->change);
        note_new_values(network);
    }
    average->is_in_block = average->has_drifted = true;
    average->block_weight = 0;
}

static void take_mean(const Average *average, const Carrier *carrier, float *flat, Span run,
                      float share) {
    flat_combine(carrier->backend, run, flat, share, flat, 0, NULL);
    carrier_load(carrier, flat, run);
    team_all_reduce(average->team, carrier_at(carrier, flat, run.first), (size_t)run.count,
                    carrier->element);
    team_join(average->team);
    carrier_unload(carrier, flat, run);
}

// With G for AdaGrad's sums: change = sum(G change) / sum(G), and G = sum(G G) / sum(G). Where no
// rank has had a gradient, nothing changes. It is done on the host, as no back end divides.
static void weigh_by_squares(const Average *average) {
    SCOPED_ARENA(scratch);
    const Network *network = average->parallel.network;
    Backend *backend = network->backend;
    float *squares = average->parallel.optimizer->sums[SUM_SQUARE];
    float *changes = ARENA_NEW(&scratch, float, 3 * MERGED_AT_ONCE);
    for (size_t first = 0; first < network->gradient_count; first += MERGED_AT_ONCE) {
        size_t count = MIN(network->gradient_count - first, MERGED_AT_ONCE);
        float *own = changes + count, *total = own + count;
        backend->download(backend, changes, average->change + first, count * sizeof(float));
        backend->download(backend, own, squares + first, count * sizeof(float));
        for (size_t i = 0; i < count; i++)
            total[i] = own[i];
        comm_sum(average->world, total, count, ELEMENT_F32);
        for (size_t i = 0; i < count; i++) {
            float share = total[i] > 0 ? own[i] / total[i] : 0;
            changes[i] *= share;
            own[i] *= share;
        }
        comm_sum(average->world, changes, 2 * count, ELEMENT_F32);
        backend->upload(backend, average->change + first, changes, count * sizeof(float));
        backend->upload(backend, squares + first, own, count * sizeof(float));
    }
}

// The optimizer's sums stay each rank's own through an epoch. At its end they become one set, so
// that the state after an epoch suits any number of ranks.
static void merge_sums(Average *average, float share) {
    const Network *network = average->parallel.network;
    Carrier exact = carrier_new(network->backend, WIRE_FP32, 0);
    for (OptimizerSum sum = 0; sum < SUM_COUNT; sum++)
        if (average->parallel.optimizer->sums[sum])
            take_mean(average, &exact, average->parallel.optimizer->sums[sum],
                      run_of(network->gradient_count), share);
}

// Changes travel, not weights, so bf16 rounds only the changes.
static void end_block(Average *average, bool ends_epoch) {
    const Network *network = average->parallel.network;
    Span all = run_of(network->changing_count), plain = all;
    double total = average->block_weight;
    comm_sum(average->world, &total, 1, ELEMENT_F64);
    float share = (float)(total > 0 ? average->block_weight / total : 1.0 / average->world->size);
    flat_combine(network->backend, all, average->change, 1, network->values, -1, average->common);
    bool by_squares = average->settings->parallel.averaging == AVERAGING_ADAGRAD;
    if (by_squares) {
        weigh_by_squares(average);
        plain = (Span){(int64_t)network->gradient_count,
                       (int64_t)(network->changing_count - network->gradient_count)};
    }
    take_mean(average, &average->carrier, average->change, plain, share);
    flat_combine(network->backend, all, network->values, 1, average->common, 1, average->change);
    note_new_values(network);
    if (ends_epoch && !by_squares)
        merge_sums(average, share);
    average->is_in_block = false;
    average->has_drifted = !ends_epoch && !by_squares;
}

static void step(void *context) {
    const Average *average = context;
    Network *network = average->parallel.network;
    network_forward(network, average->rows, true);
    network_loss(network, average->rows, true);
    network_backward(network, average->rows, NULL, NULL);
    step_update(network, average->parallel.optimizer, network->team);
}

static double weight_of_share(const Chunk *chunk, const Share *share) {
    if (!chunk->host.weights)
        return share->rows;
    double sum = 0;
    for (int row = 0; row < share->rows; row++)
        sum += chunk->host.weights[chunk->host.samples[share->values.first_sample + row].frame];
    return sum;
}

// Block momentum repeats each change 1 / (1 - momentum) times, as if the bunch were that much
// smaller. The usual rules for smaller bunches then let learning_rate keep its meaning: in
// proportion for SGD, and by the square root for rules that divide by the gradient's size.
static float rate_factor(const Average *average) {
    float factor = 1 - average->momentum;
    return average->settings->train.optimizer == OPTIMIZER_SGD ? factor : sqrtf(factor);
}

// To a rank on its own, its share is the whole bunch.
static void train_alone(Average *average, const Stretch *stretch, int64_t place) {
    Share share = share_for_training(&average->settings->train, stretch, place, average->team);
    double weight = weight_of_share(stretch->chunk, &share);
    if (weight <= 0)
        return;
    share.values.bunch_rows = average->rows = share.rows;
    share.values.gradient_scale = (float)(1 / weight);
    share.values.update.rate *= rate_factor(average);
    average->block_weight += weight;
    share_run(average->parallel.network->backend, &share, REPLAY_TRAINING, step, average);
}

static Trained train(Parallel *parallel, const Stretch *stretch) {
    Average *average = (Average *)parallel;
    for (int64_t i = 0; i < stretch->bunches.count; i++) {
        if (!average->is_in_block)
            begin_block(average);
        train_alone(average, stretch, i);
        int64_t done = stretch->bunches.first + i + 1;
        if (done % average->block_steps == 0 || done == stretch->epoch_bunches)
            end_block(average, done == stretch->epoch_bunches);
    }
    return (Trained){stretch->bunches.count, .totals = network_take_totals(parallel->network)};
}

static int64_t choose_block_steps(const ParallelRequest *request) {
    int64_t block = request->settings->parallel.block, ranks = request->world->size;
    int64_t bunch = request->largest_bunch, steps = divide_up(request->epoch_samples, bunch);
    if (block == BLOCK_EPOCH)
        return steps;
    if (block)
        return MIN(MAX(llround((double)block * (double)ranks / (double)bunch), 1), steps);
    int64_t wanted = MAX(steps / (BLOCKS_AN_EPOCH_AND_RANK * ranks), FEWEST_BLOCK_STEPS);
    wanted = MIN(wanted, divide_up(LARGEST_BLOCK * ranks, bunch));
    return divide_up(steps, divide_up(steps, wanted));
}

// Momentum that remembers more than half an epoch is too slow to make up for the lower rate.
static float choose_momentum(const ParallelRequest *request, int64_t block_steps) {
    const ParallelSettings *settings = &request->settings->parallel;
    if (settings->averaging != AVERAGING_BMUF)
        return 0;
    if (settings->block_momentum >= 0)
        return (float)settings->block_momentum;
    int64_t blocks = divide_up(request->epoch_samples, block_steps * request->largest_bunch);
    return 1 - 1.0f / (float)MIN(request->world->size, MAX(blocks / 2, 1));
}

static const char *describe(Arena *arena, const Average *average, int bunch) {
    Averaging averaging = average->settings->parallel.averaging;
    const char *manner = averaging == AVERAGING_PLAIN ? "plainly"
                         : averaging == AVERAGING_ADAGRAD
                             ? "weighted by AdaGrad's sums"
                             : arena_format(arena, "with block momentum %.3g", average->momentum);
    int64_t steps = average->block_steps;
    return arena_format(
        arena,
        "%d ranks average their models %s, every %" PRId64 " step%s (%s samples a rank), over %s",
        average->team->size, manner, steps, steps > 1 ? "s" : "",
        text_count(steps * bunch / average->team->size).text, average->team->transport);
}

Error *average_open(Arena *arena, const ParallelRequest *request, Parallel **parallel) {
    const Settings *settings = request->settings;
    Network *network = request->network;
    Backend *backend = request->backend;
    Team *alone, *team;
    TRY(team_open(arena, comm_alone(arena), backend, &alone));
    TRY(team_open(arena, request->world, backend, &team));
    NetworkBuild build = way_build(request, alone, team->size);
    TRY(network_build(arena, network, &build));
    network->scorers = team;
    int64_t block_steps = choose_block_steps(request);
    Average *average = ARENA_NEW(arena, Average, 1);
    *average = (Average){
        {network, parameters_optimizer(arena, network, &settings->train, 1, 0),
         .hides_exchange = team_has_link(team), .train = train, .export_sum = way_export_own_sum,
         .add_state = average_add_state, .load_state = average_load_state},
        settings,
        request->world,
        team,
        carrier_new(backend, build.wire, network->changing_count),
        block_steps,
        choose_momentum(request, block_steps),
        .common = backend->alloc(backend, network->changing_count * sizeof(float)),
        .change = backend->alloc(backend, network->changing_count * sizeof(float)),
    };
    average->parallel.description = describe(arena, average, request->largest_bunch);
    *parallel = &average->parallel;
    return NULL;
}
