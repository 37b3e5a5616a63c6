// Settings as text: the list for logs and fingerprints, and the network for weight files.
#include <string.h>

#include "config/config.h"
#include "config/layers.h"

static void list_section(Arena *arena, SettingList *list, Section section) {
    for (int i = 0; i < section.table->count; i++) {
        const Option *option = &section.table->options[i];
        if (option->flags & OPTION_SHORTHAND || !section_applies(&section, option))
            continue;
        const char *value = section_value(arena, &section, option);
        SettingText setting = {arena_format(arena, "%s.%s", section.name, option->key), value,
                               !(option->flags & OPTION_NEUTRAL),
                               strcmp(value, section_default(arena, &section, option)) == 0};
        int word;
        // Where a file can stand in for a word, using a file affects results but its name does not.
        if (option->kind == &value_path && option->words &&
            !word_lookup(option->words, value, &word)) {
            ARENA_PUSH(arena, list->items, list->count,
                       (SettingText){setting.name, "a file", true, false});
            setting.name = arena_format(arena, "%s_file", setting.name);
            setting.affects_results = false;
        }
        ARENA_PUSH(arena, list->items, list->count, setting);
    }
}

SettingList config_list(Arena *arena, const Settings *settings) {
    Settings copy = *settings;
    NetDraft net = {.net = copy.net};
    SettingList list = {0};
    list_section(arena, &list, section_new(arena, &data_table, NULL, &copy.data));
    list_section(arena, &list, section_new(arena, &net_table, NULL, &net));
    for (int i = 0; i < copy.net.layer_count; i++)
        list_section(arena, &list, layer_section(arena, &copy.net.layers[i]));
    list_section(arena, &list, section_new(arena, &train_table, NULL, &copy.train));
    list_section(arena, &list, section_new(arena, &parallel_table, NULL, &copy.parallel));
    list_section(arena, &list, section_new(arena, &output_table, NULL, &copy.output));
    return list;
}

// Defaults are written too, so that a file keeps its meaning if they ever change.
static void write_section(Arena *arena, TextList *lines, const char *header, Section section) {
    ARENA_PUSH(arena, lines->items, lines->count, header);
    for (int i = 0; i < section.table->count; i++) {
        const Option *option = &section.table->options[i];
        if (option->flags & OPTION_IN_MODEL && section_applies(&section, option))
            ARENA_PUSH(arena, lines->items, lines->count,
                       arena_format(arena, "%s = %s\n", option->key,
                                    section_value(arena, &section, option)));
    }
}

const char *config_write_net(Arena *arena, const NetSettings *net) {
    TextList lines = {0};
    NetDraft draft = {.net = *net};
    write_section(arena, &lines, net->layer_count > 1 ? "[net]\n" : "[net]\nhidden = none\n",
                  section_new(arena, &net_table, NULL, &draft));
    for (int i = 0; i + 1 < net->layer_count; i++)
        write_section(arena, &lines, arena_format(arena, "[layer %s]\n", net->layers[i].name),
                      layer_section(arena, &net->layers[i]));
    return text_join(arena, lines, "");
}
