// What the commands that take WEIGHTS, and perhaps --config, share.
#pragma once

#include "cli/arguments.h"
#include "config/settings.h"

// `settings` is NULL without --config.
Error *cli_optional_config(Arena *arena, const Arguments *arguments, Settings **settings,
                           DeviceRequest *device) MUST_CHECK;

// Fails if `output` is the weight file, the config, or a file that the config names.
Error *cli_protect_inputs(const Arguments *arguments, const Settings *settings,
                          const char *output) MUST_CHECK;
