// Where a layer reads one that another rank holds, a bridge carries the activations up and their
// gradient down. A send never waits, so ranks that go through their layers in order cannot jam.
#pragma once

#include "nn/network.h"

typedef enum { FLOW_UP, FLOW_DOWN } Flow;

typedef struct Bridges Bridges;

Bridges *bridges_new(Arena *arena, const Network *network, const NetworkBuild *build);

// What a layer of this rank needs before its work, and has for others after it. `bridges` may be
// NULL.
void bridges_receive(const Bridges *bridges, const Layer *layer, const Pass *pass, Flow flow);
void bridges_send(const Bridges *bridges, const Layer *layer, const Pass *pass, Flow flow);

// Lets all that this rank will receive for a pass, up and down, arrive while it is at work.
void bridges_expect(const Bridges *bridges, const Pass *pass);
