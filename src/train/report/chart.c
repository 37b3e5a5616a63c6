#include "train/report/chart.h"

#include <string.h>

#include "train/report/axis.h"
#include "train/report/markup.h"

enum { MOST_COLUMNS = 400, MOST_DOTS = 30, LEAST_LOGARITHMIC_RATIO = 100 };

typedef struct {
    double low, high;
} Range;

static const Range EMPTY = {INFINITY, -INFINITY};

static Range widen(Range range, double value) {
    return isfinite(value) ? (Range){fmin(range.low, value), fmax(range.high, value)} : range;
}

typedef struct {
    FILE *out;
    Axis across, up;
} Plot;

static double plot_x(const Plot *plot, double value) {
    return axis_place(&plot->across, value);
}

static double plot_y(const Plot *plot, double value) {
    return 100 - axis_place(&plot->up, value);
}

static void open_plot(const Plot *plot, const char *title, const char *across_title) {
    AxisMarks up = axis_marks(&plot->up), across = axis_marks(&plot->across);
    size_t longest = 0;
    for (int i = 0; i < up.count; i++)
        longest = MAX(longest, strlen(up.items[i].label.text));
    fprintf(plot->out,
            "<div class=\"plot\" style=\"--labels:%zuch\"><svg role=\"img\" aria-label=\"%s\">\n",
            longest, title);
    for (int i = 0; i < up.count; i++) {
        double y = 100 - up.items[i].place;
        fprintf(plot->out,
                "<line class=\"rule\" x2=\"100%%\" y1=\"%.2f%%\" y2=\"%.2f%%\"/>"
                "<text class=\"end\" x=\"-8\" y=\"%.2f%%\" dy=\"4\">%s</text>\n",
                y, y, y, up.items[i].label.text);
    }
    for (int i = 0; i < across.count; i++)
        fprintf(plot->out, "<text x=\"%.2f%%\" y=\"100%%\" dy=\"18\">%s</text>\n",
                across.items[i].place, across.items[i].label.text);
    fprintf(plot->out, "<text x=\"50%%\" y=\"100%%\" dy=\"34\">%s</text>\n", across_title);
}

static void close_plot(const Plot *plot) {
    fputs("</svg></div>\n", plot->out);
}

// Of more epochs than there are columns, each column keeps its lowest and highest, so spikes show.
static void draw_line(const Plot *plot, const MetricsFile *metrics, const char *figure) {
    fputs("<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\"><polyline points=\"",
          plot->out);
    int columns = MIN(metrics->count, MOST_COLUMNS);
    for (int column = 0; column < columns; column++) {
        Span span = span_share(metrics->count, columns, column);
        Range range = EMPTY;
        for (int64_t i = span.first; i < span.first + span.count; i++)
            range = widen(range, metrics_figure(&metrics->lines[i], figure));
        for (int64_t i = span.first; i < span.first + span.count; i++) {
            double value = metrics_figure(&metrics->lines[i], figure);
            if (value != range.low && value != range.high && i + 1 < metrics->count)
                continue;
            if (isfinite(value))
                fprintf(plot->out, "%.2f,%.2f ", plot_x(plot, metrics->lines[i].epoch),
                        plot_y(plot, value));
            range = (Range){value == range.low ? NAN : range.low,
                            value == range.high ? NAN : range.high};
        }
    }
    fputs("\"/></svg>\n", plot->out);
}

static void draw_curve(const Plot *plot, const Chart *chart, const Curve *curve,
                       const MetricsFile *metrics) {
    fprintf(plot->out, "<g class=\"%s\">", curve->label);
    draw_line(plot, metrics, curve->figure);
    for (int i = metrics->count > MOST_DOTS ? metrics->count - 1 : 0; i < metrics->count; i++) {
        const MetricsLine *line = &metrics->lines[i];
        double value = metrics_figure(line, curve->figure);
        if (isfinite(value))
            fprintf(plot->out,
                    "<circle cx=\"%.2f%%\" cy=\"%.2f%%\" r=\"%s\">"
                    "<title>epoch %d: %s</title></circle>\n",
                    plot_x(plot, line->epoch), plot_y(plot, value),
                    i + 1 == metrics->count ? "4" : "2.5", line->epoch, chart->format(value).text);
    }
    fputs("</g>\n", plot->out);
}

static void draw_best(const Plot *plot, int epoch) {
    double x = plot_x(plot, epoch);
    fprintf(plot->out,
            "<line class=\"guide\" x1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"100%%\"/>"
            "<text class=\"%s\" x=\"%.2f%%\" y=\"-7\">best model, epoch %d</text>\n",
            x, x,
            x > 80   ? "end"
            : x < 20 ? "start"
                     : "middle",
            x, epoch);
}

static Axis axis_for(Scale scale, Range range) {
    if (scale == SCALE_LOSS && range.low > 0 && range.high > LEAST_LOGARITHMIC_RATIO * range.low)
        return axis_logarithmic(range.low, range.high);
    if (scale == SCALE_FROM_ZERO)
        range = widen(range, 0);
    Axis axis = axis_linear(range.low, range.high);
    axis.is_percent = scale == SCALE_PERCENT;
    return axis;
}

void chart_of_epochs(FILE *out, const Chart *chart, const MetricsFile *metrics,
                     const MetricsLine *best) {
    const Curve *curves[MOST_CURVES];
    int count = 0;
    Range values = EMPTY, epochs = EMPTY;
    for (int c = 0; c < MOST_CURVES && chart->curves[c].figure; c++) {
        bool exists = false;
        for (int i = 0; i < metrics->count; i++) {
            double value = metrics_figure(&metrics->lines[i], chart->curves[c].figure);
            values = widen(values, value);
            epochs = widen(epochs, metrics->lines[i].epoch);
            exists |= isfinite(value);
        }
        if (exists)
            curves[count++] = &chart->curves[c];
    }
    if (!count)
        return;
    if (metrics->count == 1) // there is no trend to look at closely
        values = widen(widen(values, 0), chart->scale == SCALE_PERCENT ? 1 : 0);

    Plot plot = {out, axis_of_epochs((int)epochs.low, (int)epochs.high),
                 axis_for(chart->scale, values)};
    markup_card(out, chart->id, chart->title, "");
    fputs("<p class=\"legend\">", out);
    for (int c = 0; c < count; c++)
        fprintf(
            out, "<span><i class=\"%s\"></i>%s <b>%s</b></span>", curves[c]->label,
            curves[c]->label,
            chart->format(metrics_figure(&metrics->lines[metrics->count - 1], curves[c]->figure))
                .text);
    fprintf(out, "%s</p>\n", plot.up.is_logarithmic ? "<span>logarithmic scale</span>" : "");
    open_plot(&plot, chart->title, "epoch");
    if (best && metrics->count > 1)
        draw_best(&plot, best->epoch);
    for (int c = 0; c < count; c++)
        draw_curve(&plot, chart, curves[c], metrics);
    close_plot(&plot);
    fputs(MARKUP_CARD_END, out);
}

// Each prediction is drawn less `share` of its target, and so is the line of exact ones.
static void draw_cloud(FILE *out, const char *title, const ScatterPoint *points, int count,
                       double share) {
    Range targets = EMPTY, heights = EMPTY;
    for (int i = 0; i < count; i++) {
        targets = widen(targets, points[i].target);
        heights = widen(heights, points[i].prediction - share * points[i].target);
    }
    Plot plot = {out, .across = axis_linear(targets.low, targets.high)};
    Range exact = {(1 - share) * plot.across.low, (1 - share) * plot.across.high};
    heights = widen(widen(heights, exact.low), exact.high);
    plot.up = axis_linear(heights.low, heights.high);
    open_plot(&plot, title, "true value");
    fprintf(out,
            "<text class=\"start\" y=\"-9\">%s</text>"
            "<line class=\"guide\" y1=\"%.2f%%\" x2=\"100%%\" y2=\"%.2f%%\"/>"
            "<g class=\"validation cloud\">\n",
            title, plot_y(&plot, exact.low), plot_y(&plot, exact.high));
    for (int i = 0; i < count; i++)
        if (isfinite(points[i].prediction))
            fprintf(out, "<circle cx=\"%.2f%%\" cy=\"%.2f%%\" r=\"3\"/>\n",
                    plot_x(&plot, points[i].target),
                    plot_y(&plot, points[i].prediction - share * points[i].target));
    fputs("</g>", out);
    close_plot(&plot);
}

void chart_of_predictions(FILE *out, const ScatterPoint *points, int count) {
    draw_cloud(out, "predicted value", points, count, 0);
}

void chart_of_errors(FILE *out, const ScatterPoint *points, int count) {
    draw_cloud(out, "error: predicted less true", points, count, 1);
}
