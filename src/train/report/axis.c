#include "train/report/axis.h"

#include <math.h>

#include "train/report/markup.h"

static const double STEPS = 5;    // at most, before the ends are rounded
static const double SLACK = 1e-6; // of a step, for rounding errors

// 1, 2 or 5 times a power of ten.
static double round_step(double span) {
    double least = span / STEPS * (1 - SLACK), power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static Axis between_marks(double low, double high, double step) {
    return (Axis){floor(low / step + SLACK) * step, ceil(high / step - SLACK) * step, .step = step};
}

Axis axis_linear(double low, double high) {
    // Figures are fp32, so a narrower range is noise.
    if (high - low <= 1e-6 * fabs(high) + 1e-40) {
        low = fmin(low, 0);
        high = high > 0 ? high : low < 0 ? 0 : 1;
    }
    return between_marks(low, high, round_step(high - low));
}

Axis axis_logarithmic(double low, double high) {
    Axis axis = between_marks(log10(low), log10(high), ceil(log10(high / low) / STEPS));
    axis.is_logarithmic = true;
    return axis;
}

Axis axis_of_epochs(int first, int last) {
    if (last <= first)
        return (Axis){first - 0.5, first + 0.5, .step = 1};
    return (Axis){first, last, .step = fmax(round_step(last - first), 1)};
}

static double place_of(const Axis *axis, double position) {
    return 100 * (position - axis->low) / (axis->high - axis->low);
}

double axis_place(const Axis *axis, double value) {
    return place_of(axis, axis->is_logarithmic ? log10(value) : value);
}

// All labels of a linear axis have the same decimals and unit.
static ShortText label_of(const Axis *axis, double position) {
    double scale = axis->is_percent ? 100 : 1, value = position * scale, step = axis->step * scale;
    ShortText label;
    if (axis->is_logarithmic)
        snprintf(label.text, sizeof label.text, "%g", pow(10, position));
    else if (step < 1e-5 * (1 - SLACK) || step > 1e11 || (value == 0 && !axis->is_percent))
        snprintf(label.text, sizeof label.text, "%.8g", value);
    else if (step >= 1e4 && axis->low >= 0 && axis->high <= 100 * step)
        label = markup_rounded(value);
    else if (step >= 10 && !axis->is_percent)
        label = text_count(llround(value));
    else
        snprintf(label.text, sizeof label.text, "%.*f%s", (int)fmax(ceil(-log10(step) - SLACK), 0),
                 value, axis->is_percent ? "%" : "");
    return label;
}

AxisMarks axis_marks(const Axis *axis) {
    AxisMarks marks = {0};
    double first = ceil(axis->low / axis->step - SLACK);
    for (; marks.count < AXIS_MOST_MARKS; marks.count++) {
        double position = (first + marks.count) * axis->step;
        if (position > axis->high + SLACK * axis->step)
            break;
        marks.items[marks.count].place = place_of(axis, position);
        marks.items[marks.count].label = label_of(axis, position);
    }
    return marks;
}
