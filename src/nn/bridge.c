#include "nn/bridge.h"

// One direction of a bridge.
typedef struct {
    Flow flow;
    const Layer *sender, *receiver;
    Matrix cargo;
    int tag;
} Lane;

struct Bridges {
    Team *team;
    Lane *lanes; // with one end on this rank
    int count;
    Element element;
    void *packed;
};

// `gradient` is what the reader's rank adds to the gradient of `input`.
static void add_lanes(Arena *arena, Bridges *bridges, const Layer *input, const Layer *reader,
                      Matrix gradient, int tag) {
    if (!input->kind || input->is_elsewhere == reader->is_elsewhere) // every rank has the data
        return;
    ARENA_PUSH(arena, bridges->lanes, bridges->count,
               (Lane){FLOW_UP, input, reader, input->output, tag});
    if (input->has_gradient)
        ARENA_PUSH(arena, bridges->lanes, bridges->count,
                   (Lane){FLOW_DOWN, reader, input, gradient, tag});
}

Bridges *bridges_new(Arena *arena, const Network *network, const NetworkBuild *build) {
    Bridges *bridges = ARENA_NEW(arena, Bridges, 1);
    *bridges = (Bridges){build->stages, .element = build_wire_element(build)};
    for (const Layer *layer = network->layers->above; layer; layer = layer->above) {
        add_lanes(arena, bridges, layer->below, layer, layer->below->gradient, 2 * layer->index);
        if (layer->source)
            add_lanes(arena, bridges, layer->source, layer, layer->gradient, 2 * layer->index + 1);
    }
    int widest = 1;
    for (int i = 0; i < bridges->count; i++)
        widest = MAX(widest, bridges->lanes[i].cargo.cols);
    bridges->packed =
        matrix_new(network->backend, network->max_rows, widest, bridges->element, false).data;
    return bridges;
}

static Matrix packed(const Bridges *bridges, const Lane *lane, const Pass *pass) {
    return matrix_packed(bridges->packed, pass->rows, lane->cargo.cols, bridges->element);
}

static size_t packed_size(const Bridges *bridges, const Lane *lane, const Pass *pass) {
    return (size_t)pass->rows * lane->cargo.cols * element_size(bridges->element);
}

void bridges_receive(const Bridges *bridges, const Layer *layer, const Pass *pass, Flow flow) {
    for (int i = 0; bridges && i < bridges->count; i++) {
        const Lane *lane = &bridges->lanes[i];
        if (lane->receiver != layer || lane->flow != flow)
            continue;
        team_receive(bridges->team, bridges->packed, packed_size(bridges, lane, pass),
                     lane->sender->holder, lane->tag);
        pass->backend->combine(pass->backend, pass_rows(pass, lane->cargo), 1,
                               packed(bridges, lane, pass), 0, (Matrix){0});
    }
}

void bridges_send(const Bridges *bridges, const Layer *layer, const Pass *pass, Flow flow) {
    for (int i = 0; bridges && i < bridges->count; i++) {
        const Lane *lane = &bridges->lanes[i];
        if (lane->sender != layer || lane->flow != flow)
            continue;
        pass->backend->combine(pass->backend, packed(bridges, lane, pass), 1,
                               pass_rows(pass, lane->cargo), 0, (Matrix){0});
        team_send(bridges->team, bridges->packed, packed_size(bridges, lane, pass),
                  lane->receiver->holder, lane->tag);
    }
}

void bridges_expect(const Bridges *bridges, const Pass *pass) {
    for (int i = 0; i < bridges->count; i++) {
        const Lane *lane = &bridges->lanes[i];
        if (!lane->receiver->is_elsewhere)
            team_expect(bridges->team, packed_size(bridges, lane, pass), lane->sender->holder,
                        lane->tag);
    }
}
