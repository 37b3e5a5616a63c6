// The command line.
#pragma once

#include "base/text.h"
#include "comm/comm.h"

typedef enum {
    FLAG_SET,
    FLAG_OVERWRITE,
    FLAG_QUIET,
    FLAG_JSON,
    FLAG_CLASSES,
    FLAG_CONFUSION,
    FLAG_CONFIG,
    FLAG_LOG_LIKELIHOODS,
    FLAG_LAYER,
    FLAG_FORMAT,
    FLAG_OUTPUT_FORMAT,
    FLAG_HELP,
    FLAG_VERSION,
    FLAG_COUNT
} Flag;

typedef struct Arguments Arguments;

typedef struct {
    const char *name; // "" for training
    const char *operands;
    const char *summary;
    int least_operands, most_operands;
    unsigned flags;     // a bit for each that it takes, beside --quiet, --help and --version
    bool is_collective; // otherwise rank 0 runs it alone
    Error *(*run)(Arena *arena, Comm *world, const Arguments *arguments);
} CliCommand;

struct Arguments {
    const char *program; // as it was typed
    const CliCommand *command;
    TextList operands, overrides;
    const char *flags[FLAG_COUNT]; // its value, "" if it takes none, NULL if it was not given
};

// `command` is set even on failure.
Error *arguments_parse(Arena *arena, int argc, char **argv, Arguments *arguments) MUST_CHECK;
void arguments_print_help(const Arguments *arguments);
