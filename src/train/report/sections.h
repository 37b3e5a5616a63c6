// The parts of a page. Each writes whole elements, or nothing if it has nothing to show.
#pragma once

#include "train/report/markup.h"
#include "train/report/page.h"

typedef struct {
    Arena *arena;
    FILE *out;
    const RunFacts *facts;
    MetricsFile metrics;
} Page;

extern const char page_style[];

void section_headlines(const Page *page);
void section_learning(const Page *page);
void section_pace(const Page *page);
void section_time(const Page *page);
void section_validation(const Page *page);
void section_network(const Page *page);
void section_data(const Page *page);
void section_settings(const Page *page);
