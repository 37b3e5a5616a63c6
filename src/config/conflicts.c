#include "config/conflicts.h"

// Blames `key` if the user typed it.
static Error *refuse_if(bool is_wrong, const Section *section, const char *key,
                        const char *complaint) {
    const Entry *entry = is_wrong ? section_typed(section, key) : NULL;
    return entry ? entry_error(entry, "%s", complaint) : NULL;
}

static Error *check_data(const Section *section, const DataSettings *data, LossKind loss) {
    bool names_validation = data->valid.count || data->valid_range.count;
    TRY(refuse_if(data->valid_fraction > 0 && names_validation, section, "valid_fraction",
                  "valid or valid_range already names the validation data; keep one of them"));
    TRY(refuse_if(!names_validation, section, "valid_labels",
                  "it has no effect without valid or valid_range; set one, or remove it"));
    TRY(refuse_if(data->keep_remainder >= data->keep_every, section, "keep_remainder",
                  "no window would be kept; it must be below keep_every (DNNTK's nmod)"));
    TRY(refuse_if(loss_is_regression(loss), section, "discard_labels",
                  "a regression has no class labels; remove it"));
    const Entry *probability = section_typed(section, "discard_probability");
    bool is_from_dnntk = probability && probability->typed_key;
    return refuse_if(!data->discard_labels.count && !is_from_dnntk, section, "discard_probability",
                     "it has no effect without discard_labels; set that, or remove it");
}

static Error *check_net(const Section *section, const NetSettings *net, int context) {
    TRY(refuse_if(net->loss == LOSS_CROSS_ENTROPY && net->outputs == 1, section, "outputs",
                  "cross_entropy needs an output for each class; for one output, set loss to "
                  "binary_cross_entropy or squared_error"));
    int weights = net->class_weights.count;
    if (weights && net->outputs && weights != net->outputs)
        return entry_error(section_typed(section, "class_weights"),
                           "there are %d weights for %d outputs; give one for each", weights,
                           net->outputs);
    int64_t window = (int64_t)net->frame_width * context;
    if (net->inputs && window && net->inputs != window)
        return entry_error(section_typed(section, "inputs"),
                           "the input has %d values, but %d frames of %d make %s; change one of "
                           "the three",
                           net->inputs, context, net->frame_width, text_count(window).text);
    return NULL;
}

static Error *check_train(const Section *section, const TrainSettings *train, bool validates) {
    static const char needs_validation[] =
        "this needs validation data; set valid, valid_range or valid_fraction in [data]";
    TRY(refuse_if(train->schedule == SCHEDULE_NEWBOB && !validates, section, "schedule",
                  needs_validation));
    TRY(refuse_if(train->patience && !validates, section, "patience", needs_validation));
    TRY(refuse_if(train->nesterov && train->momentum == 0, section, "nesterov",
                  "it has no effect without momentum; set momentum, such as 0.9, or remove it"));
    return refuse_if(train->init_layers == INIT_MATCHING && !train->init, section, "init_layers",
                     "it has no effect without init; name the starting weights, or remove it");
}

Error *conflicts_check(const Sections *sections, const Settings *settings) {
    TRY(check_data(&sections->data, &settings->data, settings->net.loss));
    TRY(check_net(&sections->net, &settings->net, settings->data.context));
    TRY(check_train(&sections->train, &settings->train, data_has_validation(&settings->data)));
    return refuse_if(settings->parallel.averaging == AVERAGING_ADAGRAD &&
                         settings->train.optimizer != OPTIMIZER_ADAGRAD,
                     &sections->parallel, "averaging",
                     "this weighs by AdaGrad's sums; set optimizer = adagrad in [train]");
}
