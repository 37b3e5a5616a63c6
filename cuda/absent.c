// Takes the place of the CUDA back end in a build without nvcc.
#include "cuda_backend.h"

Error *cuda_device_count(int *count) {
    *count = 0;
    return error_new("this dnntrain was built without CUDA; install the CUDA Toolkit and rebuild");
}

Error *cuda_backend_open(Arena *arena, Precision precision, int device, Backend **backend) {
    (void)arena, (void)precision, (void)backend;
    return cuda_device_count(&device);
}
