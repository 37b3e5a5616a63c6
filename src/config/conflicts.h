// Rules that span several settings.
#pragma once

#include "config/options.h"

// The sections that every config has, typed or not.
typedef struct {
    Section data, net, train, parallel, output;
} Sections;

Error *conflicts_check(const Sections *sections, const Settings *settings) MUST_CHECK;
