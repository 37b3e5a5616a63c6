// An axis of a chart: the range that it spans, and round values to mark on it.
#pragma once

#include "base/text.h"

typedef struct {
    double low, high, step; // of the logarithm, if it is logarithmic
    bool is_logarithmic;
    bool is_percent; // 1 is marked as 100%
} Axis;

// Both begin and end at a mark.
Axis axis_linear(double low, double high);
Axis axis_logarithmic(double low, double high);

// This one spans no more than it must, and marks whole numbers.
Axis axis_of_epochs(int first, int last);

// From 0 at the low end to 100 at the high end.
double axis_place(const Axis *axis, double value);

enum { AXIS_MOST_MARKS = 12 };

typedef struct {
    struct {
        double place;
        ShortText label;
    } items[AXIS_MOST_MARKS];
    int count;
} AxisMarks;

AxisMarks axis_marks(const Axis *axis);
