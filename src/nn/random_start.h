// Random starting values. They depend on the seed and the layer alone.
#pragma once

#include "nn/network.h"

// Gives a layer the random start that suits the activations around it.
Error *layer_randomize(const Network *network, const Layer *layer, uint64_t seed) MUST_CHECK;
