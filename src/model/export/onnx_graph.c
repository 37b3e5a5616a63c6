#include "model/export/onnx_graph.h"

#include <onnx.pb-c.h>

#include "base/version.h"

// The first operator set with LayerNormalization, so that old runtimes can load the file.
enum { IR_VERSION = 8, OPERATOR_SET = 17 };

Graph graph_new(Arena *arena) {
    Graph graph = {arena, ARENA_NEW(arena, Onnx__Graph, 1), GRAPH_INPUT};
    onnx__graph__init(graph.message);
    graph.message->name = "dnntrain";
    return graph;
}

static const char *add_constant(Graph *graph, const char *name, Onnx__Element element,
                                TorchShape shape, const void *values) {
    size_t value_size = element == ONNX__ELEMENT__FLOAT ? sizeof(float) : sizeof(int64_t);
    Onnx__Tensor *tensor = ARENA_NEW(graph->arena, Onnx__Tensor, 1);
    onnx__tensor__init(tensor);
    tensor->name = arena_format(graph->arena, "%s.%s", graph->scope, name);
    tensor->element = element;
    tensor->n_sizes = (size_t)shape.count;
    tensor->sizes = arena_copy(graph->arena, shape.sizes, sizeof shape.sizes);
    tensor->values = (ProtobufCBinaryData){torch_size(shape) * value_size, (uint8_t *)values};
    ARENA_PUSH(graph->arena, graph->message->constants, graph->message->n_constants, tensor);
    return tensor->name;
}

static const char *unused_name(const Graph *graph) {
    return arena_format(graph->arena, "constant_%zu", graph->message->n_constants);
}

const char *graph_floats(Graph *graph, const char *name, TorchShape shape, const float *values) {
    return add_constant(graph, name, ONNX__ELEMENT__FLOAT, shape, values);
}

const char *graph_number(Graph *graph, float value) {
    return graph_floats(graph, unused_name(graph), (TorchShape){0},
                        arena_copy(graph->arena, &value, sizeof value));
}

const char *graph_add_node(Graph *graph, const char *operation, const char *const *inputs) {
    Arena *arena = graph->arena;
    Onnx__Node *node = ARENA_NEW(arena, Onnx__Node, 1);
    onnx__node__init(node);
    node->operation = (char *)operation;
    node->name = node->output =
        arena_format(arena, "%s.%s_%zu", graph->scope, operation, graph->message->n_nodes);
    for (; *inputs; inputs++)
        ARENA_PUSH(arena, node->inputs, node->n_inputs, (char *)*inputs);
    ARENA_PUSH(arena, graph->message->nodes, graph->message->n_nodes, node);
    return node->output;
}

const char *graph_reshape(Graph *graph, const char *input, TorchShape shape) {
    return graph_apply(graph, "Reshape", input,
                       add_constant(graph, unused_name(graph), ONNX__ELEMENT__INT64,
                                    (TorchShape){1, {shape.count}},
                                    arena_copy(graph->arena, shape.sizes, sizeof shape.sizes)));
}

static Onnx__Node *newest_node(const Graph *graph) {
    return graph->message->nodes[graph->message->n_nodes - 1];
}

static Onnx__Attribute *add_attribute(Graph *graph, const char *name, Onnx__Attribute__Type type) {
    Onnx__Node *node = newest_node(graph);
    Onnx__Attribute *attribute = ARENA_NEW(graph->arena, Onnx__Attribute, 1);
    onnx__attribute__init(attribute);
    attribute->name = (char *)name;
    attribute->type = type;
    ARENA_PUSH(graph->arena, node->attributes, node->n_attributes, attribute);
    return attribute;
}

void graph_set_number(Graph *graph, const char *name, float value) {
    Onnx__Attribute *attribute = add_attribute(graph, name, ONNX__ATTRIBUTE__TYPE__FLOAT);
    attribute->has_number = true;
    attribute->number = value;
}

void graph_set_integers(Graph *graph, const char *name, TorchShape values) {
    Onnx__Attribute *attribute = add_attribute(graph, name, ONNX__ATTRIBUTE__TYPE__INTEGERS);
    attribute->n_integers = (size_t)values.count;
    attribute->integers = arena_copy(graph->arena, values.sizes, sizeof values.sizes);
}

Error *graph_check_size(double bytes) {
    if (bytes <= INT32_MAX)
        return NULL;
    return error_new("the model takes %s, and an ONNX file holds at most %s; export it to "
                     ".safetensors",
                     text_bytes(bytes).text, text_bytes(INT32_MAX).text);
}

// Any number of rows of `width` floats.
static Onnx__Port *new_port(Arena *arena, const char *name, int width) {
    struct Parts {
        Onnx__Port port;
        Onnx__PortType type;
        Onnx__TensorType tensor;
        Onnx__Shape shape;
        Onnx__Dimension rows, columns, *dimensions[2];
    } *parts = ARENA_NEW(arena, struct Parts, 1);
    *parts = (struct Parts){ONNX__PORT__INIT,
                            ONNX__PORT_TYPE__INIT,
                            ONNX__TENSOR_TYPE__INIT,
                            ONNX__SHAPE__INIT,
                            ONNX__DIMENSION__INIT,
                            ONNX__DIMENSION__INIT,
                            {&parts->rows, &parts->columns}};
    parts->rows.symbol = "batch";
    parts->columns.has_size = true;
    parts->columns.size = width;
    parts->shape.n_dimensions = 2;
    parts->shape.dimensions = parts->dimensions;
    parts->tensor.element = ONNX__ELEMENT__FLOAT;
    parts->tensor.shape = &parts->shape;
    parts->type.tensor = &parts->tensor;
    parts->port.name = (char *)name;
    parts->port.type = &parts->type;
    return &parts->port;
}

static void add_metadata(Arena *arena, const Model *model, Onnx__Model *message) {
    Fact *facts;
    int count = export_facts(arena, model, &facts);
    for (int i = 0; i < count; i++) {
        Onnx__Property *property = ARENA_NEW(arena, Onnx__Property, 1);
        onnx__property__init(property);
        property->key = (char *)facts[i].key;
        property->value = (char *)facts[i].value;
        ARENA_PUSH(arena, message->metadata, message->n_metadata, property);
    }
}

typedef struct {
    ProtobufCBuffer buffer;
    FILE *stream;
} StreamBuffer;

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
    fwrite(bytes, 1, size, ((StreamBuffer *)buffer)->stream);
}

Error *graph_write(Graph *graph, const Model *model, FILE *stream) {
    newest_node(graph)->output = "output";
    graph->message->input = new_port(graph->arena, GRAPH_INPUT, shape_size(model->shape));
    graph->message->output = new_port(graph->arena, "output", model->net.outputs);
    Onnx__OperatorSet operator_set = ONNX__OPERATOR_SET__INIT;
    operator_set.domain = "";
    operator_set.version = OPERATOR_SET;
    Onnx__Model message = ONNX__MODEL__INIT;
    message.ir_version = IR_VERSION;
    message.producer_name = "dnntrain";
    message.producer_version = DNNTRAIN_VERSION;
    message.operator_set = &operator_set;
    message.graph = graph->message;
    add_metadata(graph->arena, model, &message);
    TRY(graph_check_size((double)onnx__model__get_packed_size(&message)));
    StreamBuffer buffer = {{append}, stream};
    onnx__model__pack_to_buffer(&message, &buffer.buffer);
    return NULL;
}
