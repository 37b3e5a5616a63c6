// The option tables, one a section.
#pragma once

#include "config/values.h"

enum { MOST_LAYERS = 1000, LONGEST_LAYER_NAME = 64 };

// What [net] fills: the settings, and the shorthand from which layers are made.
typedef struct {
    NetSettings net;
    IntegerList hidden;
    Activation activation;
    double dropout;
    Split split;
} NetDraft;

extern const OptionTable data_table;     // DataSettings
extern const OptionTable net_table;      // NetDraft
extern const OptionTable layer_table;    // LayerSettings
extern const OptionTable train_table;    // TrainSettings
extern const OptionTable parallel_table; // ParallelSettings
extern const OptionTable output_table;   // OutputSettings

enum { TABLE_COUNT = 6 };
extern const OptionTable *const option_tables[TABLE_COUNT]; // in the order of the manual

// For an unknown key: the section that has it, or else the nearest key of `table` (NULL: of any).
const char *option_advice(Arena *arena, const OptionTable *table, const char *key);
