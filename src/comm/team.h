// Collectives on device memory, in order with the back end's other work, and fit for a replayed
// step. They use NCCL where every rank has it and a GPU of its own, and otherwise MPI.
#pragma once

#include "backend/backend.h"
#include "comm/comm.h"

typedef struct {
    int rank, size;
    const char *transport; // for the log, with the reason if NCCL was passed over
    struct TeamState *state;
} Team;

// Collective. It makes communicators of its own.
Error *team_open(Arena *arena, Comm *comm, Backend *backend, Team **team) MUST_CHECK;

// These start in the background, in order, and mean what they do in DeviceLink. Leave `values`
// alone until team_join. With one rank they do nothing. Small ones may not begin before the join.
void team_all_reduce(Team *team, void *values, size_t count, Element element);
void team_reduce_scatter(Team *team, void *values, size_t count, Element element);
void team_all_gather(Team *team, void *values, size_t count, Element element);
void team_join(Team *team);

// Messages, which need no join and always go through MPI. A send takes a copy and never waits for
// the receiver; later work waits for a receive. Sizes are in bytes, and must match.
void team_send(Team *team, const void *values, size_t size, int to, int tag);
void team_receive(Team *team, void *values, size_t size, int from, int tag);

// Lets a message arrive in the background, before the team_receive that must follow.
void team_expect(Team *team, size_t size, int from, int tag);

// Whether collectives run between the devices, where the host cannot time them.
bool team_has_link(const Team *team);

// The back end's `replay`, but what a recorded step sends between devices is counted each time.
void team_replay(Backend *backend, int key, void (*step)(void *context), void *context);
