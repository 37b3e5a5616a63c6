// Charts in SVG. Places are percentages, so a chart takes any width and its text keeps its size.
#pragma once

#include "train/metrics.h"

typedef enum {
    SCALE_LOSS, // logarithmic if it spans several powers of ten
    SCALE_PERCENT,
    SCALE_CLOSE, // spans just the figures
    SCALE_FROM_ZERO,
} Scale;

typedef struct {
    const char *figure; // its name in the metrics file
    const char *label;  // also its class in the style
} Curve;

enum { MOST_CURVES = 2 };

typedef struct {
    const char *id, *title;
    Scale scale;
    ShortText (*format)(double);
    Curve curves[MOST_CURVES];
} Chart;

// A card with the chart's curves over the epochs, or nothing if the metrics have none of them.
// `best`, which may be NULL, is a line to point out.
void chart_of_epochs(FILE *out, const Chart *chart, const MetricsFile *metrics,
                     const MetricsLine *best);

// Both are against the true values.
void chart_of_predictions(FILE *out, const ScatterPoint *points, int count);
void chart_of_errors(FILE *out, const ScatterPoint *points, int count);
