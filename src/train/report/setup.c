// What the run is made of: its network, data and settings.
#include <string.h>

#include "config/config.h"
#include "train/report/sections.h"
#include "train/summary.h"

static void layer_row(const Page *page, const Layer *layer, int64_t largest) {
    int64_t count = layer_parameter_count(layer);
    const char *name = markup_escape(page->arena, layer->name);
    fprintf(
        page->out,
        "<tr><th scope=\"row\"><bdi title=\"%s\">%s</bdi><td>%s%s <span class=\"note\">%s</span>"
        "<td class=\"figure\">%s<td class=\"figure\">%s<td class=\"size\">",
        name, name, summary_of_kind(page->arena, layer),
        count && layer->settings->frozen ? ", frozen" : "",
        layer->plan ? layer->plan->arithmetic : "", summary_of_shape(page->arena, layer->shape),
        count ? text_count(count).text : "");
    if (count)
        fprintf(page->out, "<div style=\"width:%.1f%%\"></div>\n",
                100 * (double)count / (double)largest);
}

void section_network(const Page *page) {
    const Job *job = page->facts->job;
    int64_t total = 0, largest = 0;
    for (const Layer *layer = job->network->layers; layer; layer = layer->above) {
        total += layer_parameter_count(layer);
        largest = MAX(largest, layer_parameter_count(layer));
    }
    markup_card(page->out, "network", "Network",
                arena_format(page->arena, "%s parameters, with the loss %s", text_count(total).text,
                             config_loss_name(job->model.net.loss)));
    fputs("<div class=\"wide\"><table>\n<thead><tr><th>Layer<th>Kind<th class=\"figure\">Output"
          "<th class=\"figure\">Parameters<td>\n<tbody>",
          page->out);
    for (const Layer *layer = job->network->layers; layer; layer = layer->above)
        layer_row(page, layer, largest);
    fputs("</table></div>\n" MARKUP_CARD_END, page->out);
}

static void pair(const Page *page, const char *name, const char *value) {
    fprintf(page->out, "<div><dt>%s</dt><dd>%s</dd></div>\n", markup_escape(page->arena, name),
            *value ? markup_escape(page->arena, value) : "–");
}

void section_data(const Page *page) {
    const Job *job = page->facts->job;
    int classes = model_class_count(&job->model);
    markup_card(page->out, "data", "Data and machine", "");
    fputs("<dl class=\"pairs\">\n", page->out);
    pair(page, "Training", summary_of_data(page->arena, &job->train));
    pair(page, "Validation",
         job->valid.dataset ? summary_of_data(page->arena, &job->valid)
                            : "none: set valid, valid_range or valid_fraction");
    pair(page, classes ? "Classes" : "Targets",
         text_count(classes ? classes : job->model.net.outputs).text);
    pair(page, "Device", job->network->backend->description);
    pair(page, "Ranks", job->world->size > 1 ? page->facts->sharing : "1");
    fputs("</dl>\n" MARKUP_CARD_END, page->out);
}

// The network's own table says more about its layers than their settings do.
static bool is_notable(const SettingText *setting) {
    return !setting->is_default && strncmp(setting->name, "layer.", strlen("layer.")) != 0;
}

static void list_settings(const Page *page, SettingList settings, bool notable) {
    fputs("<dl class=\"settings\">\n", page->out);
    for (int i = 0; i < settings.count; i++)
        if (is_notable(&settings.items[i]) == notable)
            pair(page, settings.items[i].name, settings.items[i].value);
    fputs("</dl>\n", page->out);
}

void section_settings(const Page *page) {
    SettingList settings = config_list(page->arena, page->facts->job->settings);
    markup_card(page->out, "settings", "Settings", "");
    list_settings(page, settings, true);
    fputs("<details><summary>Layers, and settings at their defaults</summary>\n", page->out);
    list_settings(page, settings, false);
    fputs("</details>\n" MARKUP_CARD_END, page->out);
}
