#include "parallel/ways.h"

static bool is_placed(const LayerSettings *layer) {
    return layer->rank >= 0;
}

static bool is_split(const LayerSettings *layer) {
    return layer->split == SPLIT_UNITS;
}

static bool takes_moments(const LayerSettings *layer) {
    return layer->type == LAYER_BATCH_NORM && !layer->frozen;
}

static const LayerSettings *find_layer(const NetSettings *net,
                                       bool (*matches)(const LayerSettings *)) {
    for (int i = 0; i < net->layer_count; i++)
        if (matches(&net->layers[i]))
            return &net->layers[i];
    return NULL;
}

const LayerSettings *way_find_batch_norm(const NetSettings *net) {
    return find_layer(net, takes_moments);
}

static Error *check_combination(const Settings *settings) {
    const ParallelSettings *parallel = &settings->parallel;
    const LayerSettings *placed = find_layer(&settings->net, is_placed);
    const LayerSettings *split = find_layer(&settings->net, is_split);
    const LayerSettings *spread = placed ? placed : split;
    const LayerSettings *norm = way_find_batch_norm(&settings->net);
    if (spread && parallel->mode != MODE_SYNC)
        return error_usage("%s: layer %s has %s, but under mode = %s each worker needs the whole "
                           "model; use mode = sync, or remove it",
                           spread->place, spread->name, placed ? "a rank" : "split = units",
                           parallel->mode == MODE_AVERAGE ? "average" : "server");
    if (placed && split)
        return error_usage("%s: layer %s is split among all ranks, but layer %s has a rank of its "
                           "own; use split or rank, not both",
                           split->place, split->name, placed->name);
    if (parallel->pieces && !placed)
        return error_usage("%s: pieces has no effect unless layers have a rank; give them one, or "
                           "remove it",
                           settings->path);
    if (parallel->pieces > 1 && norm)
        return error_usage("%s: layer %s is a batch norm, which needs the whole bunch at once; "
                           "remove pieces, or use layer_norm",
                           norm->place, norm->name);
    return NULL;
}

static Error *check_placement(const Settings *settings, int ranks) {
    SCOPED_ARENA(scratch);
    bool *has_layer = ARENA_NEW(&scratch, bool, ranks);
    int holder = 0;
    for (int i = 0; i < settings->net.layer_count; i++) {
        const LayerSettings *layer = &settings->net.layers[i];
        holder = is_placed(layer) ? layer->rank : holder;
        if (holder >= ranks)
            return error_usage("%s: layer %s has rank = %d, but the job has %d rank%s, counted "
                               "from 0; start more with mpiexec -n, or change it",
                               layer->place, layer->name, holder, ranks, ranks > 1 ? "s" : "");
        has_layer[holder] = true;
    }
    for (int rank = 0; rank < ranks; rank++)
        if (!has_layer[rank])
            return error_usage("%s: rank %d of %d would have no layer; give it one, or start "
                               "fewer ranks",
                               settings->path, rank, ranks);
    return NULL;
}

static Error *check_servers(const Settings *settings, int ranks) {
    int servers = settings->parallel.servers, groups = MAX(settings->parallel.groups, 1);
    if (servers + groups <= ranks)
        return NULL;
    return error_usage("%s: mode = server needs at least %d ranks, %d for servers and %d for %s, "
                       "but the job has %d; start more with mpiexec -n",
                       settings->path, servers + groups, servers, groups,
                       groups > 1 ? "groups" : "a worker", ranks);
}

Error *parallel_check(const Settings *settings, int ranks) {
    TRY(check_combination(settings));
    if (ranks && settings->parallel.mode == MODE_SERVER)
        return check_servers(settings, ranks);
    return ranks && find_layer(&settings->net, is_placed) ? check_placement(settings, ranks) : NULL;
}

Error *parallel_open(Arena *arena, const ParallelRequest *request, Parallel **parallel) {
    switch (request->settings->parallel.mode) {
    case MODE_AVERAGE:
        return average_open(arena, request, parallel);
    case MODE_SERVER:
        return server_open(arena, request, parallel);
    default:
        return find_layer(&request->settings->net, is_placed)
                   ? placed_open(arena, request, parallel)
                   : sync_open(arena, request, parallel);
    }
}

NetworkBuild way_build(const ParallelRequest *request, Team *team, int sharers) {
    const Settings *settings = request->settings;
    return (NetworkBuild){.backend = request->backend,
                          .team = team,
                          .max_rows = (int)divide_up(request->largest_bunch, sharers),
                          .target_width = request->target_width,
                          .has_weights = request->has_weights,
                          .training = true,
                          .fused_descent = optimizer_is_plain_descent(&settings->train),
                          .augment = {settings->data.flip, settings->data.shift},
                          .wire = settings->parallel.wire};
}

void way_export_own_sum(Parallel *parallel, OptimizerSum sum) {
    optimizer_export(parallel->optimizer, sum, parallel->network->gradients);
}
