#include "nn/layer.h"

#include <limits.h>

void layer_declare(Layer *layer, Role role, int rows, int cols) {
    bool is_moment = role == ROLE_MEAN || role == ROLE_VARIANCE;
    layer->parameters[role] =
        (Parameter){layer, role, rows, cols, .learns = !is_moment && !layer->settings->frozen};
}

bool layer_is_implied(const Layer *layer) {
    return layer->below && layer->settings == layer->below->settings;
}

// A weight file's network has no implied layers, and must have the same parameters.
void layer_declare_bias(Layer *layer) {
    const Layer *next = layer->above;
    if (next && layer_is_implied(next))
        next = next->above;
    bool feeds_batch_norm = next && next->kind == &batch_norm_layer;
    if (!feeds_batch_norm || layer->activation != ACTIVATION_LINEAR)
        layer_declare(layer, ROLE_BIAS, 1, layer->shape.channels);
}

// A single number holds for both axes of an image. A sequence has no second axis to apply it to.
static int extent_down(Extent extent, Shape input, int for_sequence) {
    if (extent.down != -1)
        return extent.down;
    return input.height > 1 ? extent.across : for_sequence;
}

static Error *settle_padding(Slide *slide) {
    int64_t reach = (int64_t)(slide->size - 1) * slide->dilation;
    if (reach > INT_MAX / 4)
        return error_usage("its kernel reaches over %s places, which is too far",
                           text_count(reach).text);
    if (slide->padding != PADDING_SAME)
        return NULL;
    if (reach % 2)
        return error_usage("padding = same needs a kernel of odd size, and it has %d", slide->size);
    slide->padding = (int)reach / 2;
    return NULL;
}

Error *layer_describe_sweep(Layer *layer, int channels) {
    const LayerSettings *settings = layer->settings;
    Shape input = layer->below->shape;
    Slide across = {settings->kernel.across, settings->stride.across, settings->padding.across,
                    MAX(settings->dilation.across, 1)};
    Slide down = {extent_down(settings->kernel, input, 1), extent_down(settings->stride, input, 1),
                  extent_down(settings->padding, input, 0),
                  MAX(extent_down(settings->dilation, input, 1), 1)};
    TRY(settle_padding(&across));
    TRY(settle_padding(&down));
    layer->shape =
        (Shape){slide_outputs(down, input.height), slide_outputs(across, input.width), channels};
    if (!layer->shape.height || !layer->shape.width)
        return error_usage("its %dx%d kernel does not fit its %dx%dx%d input%s", down.size,
                           across.size, input.height, input.width, input.channels,
                           shape_places(input) == 1 && layer->below->index == 0
                               ? "; set shape or context under [data]"
                               : "");
    layer->sweep = (Sweep){input, layer->shape, down, across};
    return NULL;
}

bool layer_learns(const Layer *layer) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (layer->parameters[role].learns)
            return true;
    return false;
}

bool layer_is_added_later(const Layer *layer) {
    for (const Layer *later = layer->above; later; later = later->above)
        if (later->source == layer)
            return true;
    return false;
}

Epilogue layer_epilogue(const Layer *layer, const Pass *pass) {
    Epilogue epilogue = {.bias = layer_values(layer, ROLE_BIAS), .activation = layer->activation};
    if (pass->training)
        epilogue.kept = pass_places(pass, layer, layer->kept);
    return epilogue;
}

Derivative layer_derivative(const Layer *layer, const Pass *pass) {
    return (Derivative){layer->activation,
                        pass_places(pass, layer, layer->kept.data ? layer->kept : layer->output),
                        pass_gradient(pass, layer, ROLE_BIAS)};
}

ProductBackward layer_product_backward(const Layer *layer, const Pass *pass,
                                       const Derivative *below) {
    return (ProductBackward){.input = pass_rows(pass, layer->below->output),
                             .output_gradient = pass_rows(pass, layer->gradient),
                             .input_gradient = pass_rows(pass, pass_input_gradient(pass, layer)),
                             .below = *below,
                             .weight_gradient = pass_gradient(pass, layer, ROLE_WEIGHTS),
                             .descent = pass->wanted == GRADIENTS_OF_INPUTS ? 0 : layer->descent};
}
