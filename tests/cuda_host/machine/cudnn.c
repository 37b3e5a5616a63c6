// cuDNN's convolutions, on packed NHWC tensors. Like the real library, it has gaps. bf16 is not
// offered for an odd number of input channels, and is offered and then refused for an odd number of
// filters. Indices are not precomputed for dilated filters.
#include <cudnn.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// Each pass writes one of these from the other two.
typedef enum { X, W, Y, TENSORS } Tensor;
enum { WORKSPACE_WANTED = 1000 };

struct cudnnContext {
    cudaStream_t stream;
};

typedef struct {
    cudnnDataType_t type;
    int n, c, h, w;
} Sizes;

typedef struct cudnnConvolutionStruct {
    int pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w;
    cudnnMathType_t math;
} Convolution;

typedef struct {
    Tensor written;
    Sizes sizes[TENSORS];
    Convolution convolution;
    void *data[TENSORS], *workspace;
} Call;

static void *new_descriptor(size_t size) {
    return must_have(calloc(1, size));
}

static cudnnStatus_t release(void *descriptor) {
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED
               ? "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED"
           : status == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED"
                                                  : "an emulated failure";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    require_no_capture("cudnnCreate");
    *handle = new_descriptor(sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensor) {
    *tensor = new_descriptor(sizeof(Sizes));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filter) {
    *filter = new_descriptor(sizeof(Sizes));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *convolution) {
    *convolution = new_descriptor(sizeof **convolution);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    return release(handle);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
    return release(tensor);
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
    return release(filter);
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convolution) {
    return release(convolution);
}

static cudnnStatus_t set_sizes(void *descriptor, cudnnTensorFormat_t format, Sizes sizes) {
    REQUIRE(format == CUDNN_TENSOR_NHWC, "only NHWC is emulated");
    REQUIRE(sizes.type == CUDNN_DATA_FLOAT || sizes.type == CUDNN_DATA_BFLOAT16,
            "a tensor type is not emulated");
    REQUIRE(sizes.n > 0 && sizes.c > 0 && sizes.h > 0 && sizes.w > 0, "a tensor is empty");
    *(Sizes *)descriptor = sizes;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
    return set_sizes(tensor, format, (Sizes){type, n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
    return set_sizes(filter, format, (Sizes){type, k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
    REQUIRE(pad_h >= 0 && pad_w >= 0 && u > 0 && v > 0 && dilation_h > 0 && dilation_w > 0,
            "a convolution has a bad padding, stride or dilation");
    REQUIRE(mode == CUDNN_CROSS_CORRELATION && compute == CUDNN_DATA_FLOAT,
            "only cross-correlation with fp32 sums is emulated");
    *convolution = (Convolution){pad_h, pad_w, u, v, dilation_h, dilation_w, CUDNN_DEFAULT_MATH};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution,
                                          cudnnMathType_t math) {
    REQUIRE(math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, "fp32 may be converted to fp16");
    convolution->math = math;
    return CUDNN_STATUS_SUCCESS;
}

static Call checked_call(Tensor written, const void *x_sizes, const void *w_sizes,
                         const void *y_sizes, const Convolution *convolution) {
    Sizes x = *(const Sizes *)x_sizes, w = *(const Sizes *)w_sizes, y = *(const Sizes *)y_sizes;
    Convolution c = *convolution;
    REQUIRE(x.type == w.type && x.type == y.type, "a convolution mixes types");
    REQUIRE(x.n == y.n && x.c == w.c && y.c == w.n &&
                y.h == 1 + (x.h + 2 * c.pad_h - (w.h - 1) * c.dilation_h - 1) / c.stride_h &&
                y.w == 1 + (x.w + 2 * c.pad_w - (w.w - 1) * c.dilation_w - 1) / c.stride_w,
            "the sizes of a convolution do not agree");
    return (Call){.written = written, .sizes = {x, w, y}, .convolution = c};
}

static bool is_exact_and_repeatable(Tensor written, int algorithm) {
    return written == Y   ? algorithm <= CUDNN_CONVOLUTION_FWD_ALGO_GEMM
           : written == X ? algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1
                          : algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;
}

static cudnnStatus_t status_of(Call call, int algorithm) {
    REQUIRE(is_exact_and_repeatable(call.written, algorithm),
            "a convolution's algorithm loses digits, or does not repeat its results");
    // The engines are loaded only now.
    if (machine_lacks("cudnn_engines"))
        return CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED;
    Sizes w = call.sizes[W];
    bool precomputes =
        call.written == Y && algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
    bool dilates = call.convolution.dilation_h > 1 || call.convolution.dilation_w > 1;
    return (precomputes && dilates) || (w.type == CUDNN_DATA_BFLOAT16 && w.c % 2)
               ? CUDNN_STATUS_NOT_SUPPORTED
               : CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t workspace_for(Call call, int algorithm, size_t *size) {
    *size = WORKSPACE_WANTED;
    return status_of(call, algorithm);
}

static size_t count_of(Sizes sizes) {
    return (size_t)sizes.n * sizes.c * sizes.h * sizes.w;
}

static Values values_of(const Call *call) {
    return call->sizes[X].type == CUDNN_DATA_BFLOAT16 ? VALUES_BF16
           : call->convolution.math == CUDNN_FMA_MATH ? VALUES_FP32
                                                      : VALUES_TF32;
}

static size_t pixel_at(Sizes sizes, int n, int h, int w) {
    return (((size_t)n * sizes.h + h) * sizes.w + w) * sizes.c;
}

// All products that involve one output pixel.
static void add_pixel(const Call *call, double *const values[TENSORS], int n, int p, int q) {
    Sizes x = call->sizes[X], w = call->sizes[W], y = call->sizes[Y];
    Convolution c = call->convolution;
    int to = call->written, left = (to + 1) % TENSORS, right = (to + 2) % TENSORS;
    for (int tap = 0; tap < w.h * w.w; tap++) {
        int r = tap / w.w, s = tap % w.w;
        int down = p * c.stride_h - c.pad_h + r * c.dilation_h;
        int across = q * c.stride_w - c.pad_w + s * c.dilation_w;
        if (down < 0 || down >= x.h || across < 0 || across >= x.w)
            continue;
        for (int k = 0; k < y.c; k++)
            for (int channel = 0; channel < x.c; channel++) {
                size_t at[] = {[X] = pixel_at(x, n, down, across) + channel,
                               [W] = pixel_at(w, k, r, s) + channel,
                               [Y] = pixel_at(y, n, p, q) + k};
                values[to][at[to]] += values[left][at[left]] * values[right][at[right]];
            }
    }
}

static void run_convolution(void *arguments) {
    const Call *call = arguments;
    SCOPED_ARENA(arena);
    double *values[TENSORS];
    for (Tensor tensor = 0; tensor < TENSORS; tensor++) {
        values[tensor] = ARENA_NEW(&arena, double, count_of(call->sizes[tensor]));
        for (size_t i = 0; tensor != call->written && i < count_of(call->sizes[tensor]); i++)
            values[tensor][i] = value_load(values_of(call), call->data[tensor], i);
    }
    Sizes y = call->sizes[Y];
    for (int n = 0; n < y.n; n++)
        for (int p = 0; p < y.h; p++)
            for (int q = 0; q < y.w; q++)
                add_pixel(call, values, n, p, q);
    for (size_t i = 0; i < count_of(call->sizes[call->written]); i++)
        value_store(values_of(call), call->data[call->written], i, (float)values[call->written][i]);
    memset(call->workspace, 0xff, WORKSPACE_WANTED);
}

static cudnnStatus_t convolve(cudnnHandle_t handle, Call call, int algorithm, const void *alpha,
                              const void *beta, const void *const data[TENSORS], void *workspace,
                              size_t workspace_size) {
    LOCKED;
    REQUIRE(status_of(call, algorithm) == CUDNN_STATUS_SUCCESS,
            "a convolution's algorithm is unsupported");
    if (call.sizes[W].type == CUDNN_DATA_BFLOAT16 && call.sizes[W].n % 2)
        return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
    require_host_memory(alpha, "alpha");
    require_host_memory(beta, "beta");
    REQUIRE(*(const float *)alpha == 1 && *(const float *)beta == 0, "blending is not emulated");
    REQUIRE(workspace_size >= WORKSPACE_WANTED, "a convolution's workspace is too small");
    require_device_memory(call.workspace = workspace, workspace_size, "the workspace");
    for (Tensor tensor = 0; tensor < TENSORS; tensor++) {
        call.data[tensor] = (void *)data[tensor];
        REQUIRE((uintptr_t)data[tensor] % 16 == 0, "a tensor is not aligned to 16 bytes");
        require_device_memory(data[tensor],
                              count_of(call.sizes[tensor]) * value_size(values_of(&call)),
                              "a tensor of a convolution");
    }
    stream_add(handle->stream, run_convolution, &call, sizeof call);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t *size) {
    (void)handle;
    return workspace_for(checked_call(Y, x, w, y, convolution), algorithm, size);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t algorithm, size_t *size) {
    (void)handle;
    return workspace_for(checked_call(X, x, w, y, convolution), algorithm, size);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t *size) {
    (void)handle;
    return workspace_for(checked_call(W, x, w, y, convolution), algorithm, size);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t x, const void *x_data,
                                      cudnnFilterDescriptor_t w, const void *w_data,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void *workspace,
                                      size_t size, const void *beta, cudnnTensorDescriptor_t y,
                                      void *y_data) {
    return convolve(handle, checked_call(Y, x, w, y, convolution), algorithm, alpha, beta,
                    (const void *[]){x_data, w_data, y_data}, workspace, size);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha,
                                           cudnnFilterDescriptor_t w, const void *w_data,
                                           cudnnTensorDescriptor_t y, const void *y_data,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void *workspace,
                                           size_t size, const void *beta, cudnnTensorDescriptor_t x,
                                           void *x_data) {
    return convolve(handle, checked_call(X, x, w, y, convolution), algorithm, alpha, beta,
                    (const void *[]){x_data, w_data, y_data}, workspace, size);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha,
                                             cudnnTensorDescriptor_t x, const void *x_data,
                                             cudnnTensorDescriptor_t y, const void *y_data,
                                             cudnnConvolutionDescriptor_t convolution,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void *workspace, size_t size, const void *beta,
                                             cudnnFilterDescriptor_t w, void *w_data) {
    return convolve(handle, checked_call(W, x, w, y, convolution), algorithm, alpha, beta,
                    (const void *[]){x_data, w_data, y_data}, workspace, size);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
