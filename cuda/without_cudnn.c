// Takes the place of conv.c in a build without the headers of cuDNN 9.
#include "gpu.h"

static void refuse(Backend *backend) {
    gpu_fail(gpu_of(backend), error_new("convolution needs cuDNN, and this dnntrain was built "
                                        "without it; install cuDNN 9 and rebuild"));
}

Plan *gpu_conv_plan(Backend *backend, const ConvSpec *spec) {
    (void)spec;
    static Plan unusable = {"none"};
    refuse(backend);
    return &unusable;
}

void gpu_conv_forward(Backend *backend, Plan *plan, Matrix input, Matrix output,
                      const Epilogue *epilogue) {
    (void)plan, (void)input, (void)output, (void)epilogue;
    refuse(backend);
}

void gpu_conv_backward(Backend *backend, Plan *plan, const ProductBackward *pass) {
    (void)plan, (void)pass;
    refuse(backend);
}
