// Reads configs that a test gives as text.
#pragma once

#include "config/config.h"

// `overrides` are separated by '|'. Messages call the file "net.ini".
Error *config_from_text(Arena *arena, const char *text, const char *overrides,
                        Settings **settings) MUST_CHECK;

// Fails the test unless the config is accepted.
Settings *config_accepted(Arena *arena, const char *text, const char *overrides);

// Fails the test unless the config is refused as a usage error whose message holds `expected`.
void config_refused(const char *text, const char *overrides, const char *expected);

// Every setting in force, a "name = value" line each.
const char *config_as_text(Arena *arena, const Settings *settings);
