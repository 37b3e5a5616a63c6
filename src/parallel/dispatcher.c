#include "parallel/dispatcher.h"

// A push is stale once this many for each group have been applied since its weights were taken.
static const double STALE_PUSHES_A_GROUP = 1.5;

Dispatcher dispatcher_new(Arena *arena, int groups) {
    Dispatcher dispatcher = {groups, .groups = ARENA_NEW(arena, Assignment, groups),
                             .returned = ARENA_NEW(arena, int64_t, 2 * (size_t)groups)};
    for (int group = 0; group < groups; group++)
        dispatcher.groups[group].bunch = NO_BUNCH;
    return dispatcher;
}

void dispatcher_begin(Dispatcher *dispatcher, int64_t bunches) {
    dispatcher->next = dispatcher->applied = dispatcher->dropped = 0;
    dispatcher->end = bunches;
}

static int quickest_free_group(const Dispatcher *dispatcher) {
    const Assignment *groups = dispatcher->groups;
    int best = -1;
    for (int group = 0; group < dispatcher->group_count; group++)
        if (groups[group].bunch == NO_BUNCH && (best < 0 || groups[group].lag < groups[best].lag))
            best = group;
    return best;
}

// While others are at work, a group that lags gets no returned bunch, which it would lose again,
// and none so near the end that all would have to wait for it.
int dispatcher_assign(Dispatcher *dispatcher) {
    int group = quickest_free_group(dispatcher);
    if (group < 0)
        return -1;
    Assignment *assignment = &dispatcher->groups[group];
    int64_t lag = dispatcher->busy ? assignment->lag : 0;
    if (dispatcher->returned_count && !lag)
        assignment->bunch = dispatcher->returned[--dispatcher->returned_count];
    else if (dispatcher->end - dispatcher->next > lag &&
             dispatcher->returned_count < dispatcher->group_count)
        assignment->bunch = dispatcher->next++;
    else
        return -1;
    assignment->pulled_at = dispatcher->applied;
    dispatcher->busy++;
    return group;
}

bool dispatcher_accept(Dispatcher *dispatcher, int group) {
    Assignment *assignment = &dispatcher->groups[group];
    int64_t missed = dispatcher->applied - assignment->pulled_at;
    bool is_stale = (double)missed >= STALE_PUSHES_A_GROUP * dispatcher->group_count;
    if (is_stale)
        dispatcher->returned[dispatcher->returned_count++] = assignment->bunch;
    dispatcher->dropped += is_stale;
    dispatcher->applied += !is_stale;
    dispatcher->busy--;
    *assignment = (Assignment){NO_BUNCH, .lag = is_stale ? missed : 0};
    return !is_stale;
}
