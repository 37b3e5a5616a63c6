// One function for each command. Results go to stdout, from rank 0.
#pragma once

#include "cli/arguments.h"

Error *command_train(Arena *arena, Comm *world, const Arguments *arguments);
Error *command_check(Arena *arena, Comm *world, const Arguments *arguments);
Error *command_eval(Arena *arena, Comm *world, const Arguments *arguments);
Error *command_predict(Arena *arena, Comm *world, const Arguments *arguments);
Error *command_export(Arena *arena, Comm *world, const Arguments *arguments);
Error *command_convert(Arena *arena, Comm *world, const Arguments *arguments);
