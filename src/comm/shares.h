// Collectives on an array that is cut into one share a rank, as span_share cuts it.
#pragma once

#include "comm/comm.h"

// Each rank's share becomes the sum over all ranks, taken in rank order. The rest stays as it is.
void shares_reduce(Comm *comm, void *values, size_t count, Element element);

// Every rank gets the others' shares.
void shares_gather(Comm *comm, void *values, size_t count, Element element);
