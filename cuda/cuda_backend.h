// The CUDA back end, on cuBLASLt, cuDNN, NCCL and our kernels.
#pragma once

#include "backend/backend.h"

// Fails, and says why, unless there is at least one GPU that this build can use.
Error *cuda_device_count(int *count) MUST_CHECK;

// It lasts until the arena is released.
Error *cuda_backend_open(Arena *arena, Precision precision, int device,
                         Backend **backend) MUST_CHECK;
