// Each rank of a network's team is in charge of one shard of every bucket.
#pragma once

#include "nn/parameters.h"
#include "parallel/flat.h"

static inline Span own_shard(const Network *network, const Bucket *bucket) {
    return bucket_shard(bucket, network->team->size, network->team->rank);
}

static inline Span whole_bucket(const Bucket *bucket) {
    return (Span){(int64_t)bucket->offset, (int64_t)bucket->size};
}

// After the team's join, the carrier has the sum of the gradients in this rank's shard...
static inline void shards_start_reduce(const Network *network, const Carrier *carrier,
                                       const Bucket *bucket) {
    carrier_load(carrier, network->gradients, whole_bucket(bucket));
    team_reduce_scatter(network->team,
                        carrier_at(carrier, network->gradients, (int64_t)bucket->offset),
                        bucket->size / network->team->size, carrier->element);
}

// ...or what every rank had in it for its shard of `flat`.
static inline void shards_start_gather(const Network *network, const Carrier *carrier, float *flat,
                                       const Bucket *bucket) {
    team_all_gather(network->team, carrier_at(carrier, flat, (int64_t)bucket->offset),
                    bucket->size / network->team->size, carrier->element);
}
