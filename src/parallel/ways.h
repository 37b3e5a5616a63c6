// What parallel_open chooses from, once the settings have been checked, and what the ways share.
#pragma once

#include "parallel/parallel.h"

Error *sync_open(Arena *arena, const ParallelRequest *request, Parallel **parallel) MUST_CHECK;
Error *placed_open(Arena *arena, const ParallelRequest *request, Parallel **parallel) MUST_CHECK;
Error *average_open(Arena *arena, const ParallelRequest *request, Parallel **parallel) MUST_CHECK;
Error *server_open(Arena *arena, const ParallelRequest *request, Parallel **parallel) MUST_CHECK;

// For a network whose rows are a bunch's share of one of `sharers` ranks.
NetworkBuild way_build(const ParallelRequest *request, Team *team, int sharers);

// A batch norm that takes its moments from the bunch, or NULL.
const LayerSettings *way_find_batch_norm(const NetSettings *net);

// An export_sum for ways in which a rank has the sums of all that it holds.
void way_export_own_sum(Parallel *parallel, OptimizerSum sum);
