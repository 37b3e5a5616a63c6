// Takes the place of link.c in a build without NCCL's header. Ranks then exchange through MPI.
#include "gpu.h"

Error *gpu_link_id(Backend *backend, LinkId *id) {
    (void)backend, (void)id;
    return error_new("this dnntrain was built without NCCL");
}

Error *gpu_link_open(Backend *backend, const LinkId *id, int rank, int ranks, DeviceLink **opened) {
    (void)id, (void)rank, (void)ranks, (void)opened;
    return gpu_link_id(backend, NULL);
}

void gpu_link_check(Gpu *gpu) {
    (void)gpu;
}

void gpu_link_close(Gpu *gpu) {
    (void)gpu;
}
