// What the latest model gets right and wrong.
#include <stdlib.h>
#include <string.h>

#include "train/report/chart.h"
#include "train/report/sections.h"

enum { LEAST_ROUNDED_COUNT = 10000, HEADING_LETTERS = 60 };

static const char *class_name(const Page *page, int index) {
    return markup_escape(page->arena,
                         model_class_name(page->arena, &page->facts->job->model, index));
}

// The style cuts long names short, and their titles have them whole.
static void name_cell(const Page *page, const char *scope, const char *name) {
    fprintf(page->out, "<th scope=\"%s\"><bdi title=\"%s\">%s</bdi>", scope, name, name);
}

static void matrix_heading(const Page *page, const char *scope, int place) {
    const Evaluation *evaluation = &page->facts->validation;
    if (place < evaluation->shown)
        name_cell(page, scope, class_name(page, evaluation->shown_classes[place]));
    else
        fprintf(page->out, "<th scope=\"%s\"><bdi class=\"note\">others</bdi>", scope);
}

static void matrix_cell(FILE *out, const char *kind, double count, double share) {
    if (!count) {
        fputs("<td>", out);
        return;
    }
    // The root lets rare mistakes show beside a heavy diagonal.
    double shade = 0.08 + 0.92 * sqrt(share);
    ShortText exact = text_count((int64_t)count);
    fprintf(out, "<td class=\"%s%s\" style=\"--shade:%.2f\" title=\"%s: %s of the row\">%s", kind,
            shade > 0.7 ? " deep" : "", shade, exact.text, markup_percent(share).text,
            count < LEAST_ROUNDED_COUNT ? exact.text : markup_rounded(count).text);
}

// Whether headings would make the columns too wide, unless they are turned on their sides.
static bool has_long_names(const Page *page, int side) {
    const Evaluation *evaluation = &page->facts->validation;
    size_t longest = 0;
    for (int i = 0; i < evaluation->shown; i++)
        longest = MAX(longest, strlen(class_name(page, evaluation->shown_classes[i])));
    return longest * side > HEADING_LETTERS;
}

static void confusion_matrix(const Page *page) {
    const Evaluation *evaluation = &page->facts->validation;
    int shown = evaluation->shown, side = shown + (shown < evaluation->classes);
    fprintf(page->out,
            "<div class=\"wide\"><table class=\"matrix%s\" style=\"--side:%d\">\n"
            "<thead><tr><td><td class=\"note\" colspan=\"%d\">predicted\n"
            "<tr><td class=\"note figure\">true",
            has_long_names(page, side) ? " turned" : "", side, side);
    for (int column = 0; column < side; column++)
        matrix_heading(page, "col", column);
    fputs("\n<tbody>", page->out);
    for (int row = 0; row < side; row++) {
        const double *counts = evaluation->confusion + (size_t)row * (shown + 1);
        double total = 0;
        for (int column = 0; column < side; column++)
            total += counts[column];
        fputs("<tr>", page->out);
        matrix_heading(page, "row", row);
        for (int column = 0; column < side; column++)
            matrix_cell(page->out,
                        column != row ? "wrong"
                        : row < shown ? "right"
                                      : "mixed",
                        counts[column], counts[column] / total);
        fputc('\n', page->out);
    }
    fputs("</table></div>\n", page->out);
}

static double missed(const Evaluation *evaluation, int index) {
    return evaluation->actual[index] - evaluation->correct[index];
}

static int by_most_missed(const void *left, const void *right, void *evaluation) {
    int a = *(const int *)left, b = *(const int *)right;
    double more = missed(evaluation, b) - missed(evaluation, a);
    return more ? (more > 0 ? 1 : -1) : a - b;
}

static void hardest_classes(const Page *page) {
    Evaluation evaluation = page->facts->validation;
    int *order = ARENA_NEW(page->arena, int, evaluation.classes), count = 0;
    for (int i = 0; i < evaluation.classes; i++)
        if (evaluation.actual[i])
            order[count++] = i;
    qsort_r(order, (size_t)count, sizeof *order, by_most_missed, &evaluation);
    fprintf(page->out,
            "<div class=\"classes\"><table>\n<thead><tr><th>%s<th class=\"figure\">Samples"
            "<th class=\"figure\">Missed<th class=\"figure\">Recall"
            "<th class=\"figure\">Precision\n<tbody>",
            count > evaluation.shown ? "Most missed" : "Class");
    for (int i = 0; i < MIN(count, evaluation.shown); i++) {
        int index = order[i];
        fputs("<tr>", page->out);
        name_cell(page, "row", class_name(page, index));
        fprintf(page->out,
                "<td class=\"figure\">%s<td class=\"figure\">%s<td class=\"figure\">%s"
                "<td class=\"figure\">%s\n",
                text_count((int64_t)evaluation.actual[index]).text,
                text_count((int64_t)missed(&evaluation, index)).text,
                markup_percent(evaluation.correct[index] / evaluation.actual[index]).text,
                markup_percent(evaluation.correct[index] / evaluation.predicted[index]).text);
    }
    fputs("</table></div>\n", page->out);
}

static void show_classes(const Page *page, const char *samples) {
    const Evaluation *evaluation = &page->facts->validation;
    const char *choice = "";
    if (evaluation->shown < evaluation->classes)
        choice = arena_format(page->arena, " Of %s classes, the %d most frequent in training.",
                              text_count(evaluation->classes).text, evaluation->shown);
    markup_card(page->out, "validation", "Confusion matrix",
                arena_format(page->arena, "%s, shaded by share of the row.%s", samples, choice));
    fputs("<div class=\"beside\">", page->out);
    confusion_matrix(page);
    hardest_classes(page);
    fputs("</div>" MARKUP_CARD_END, page->out);
}

static void show_values(const Page *page, const char *samples) {
    const Evaluation *evaluation = &page->facts->validation;
    const Model *model = &page->facts->job->model;
    const char *target = model->target_names.count ? model->target_names.items[0] : "Output 0";
    const char *part = "";
    if (evaluation->point_count < evaluation->samples)
        part = arena_format(page->arena, "%d of ", evaluation->point_count);
    markup_card(page->out, "validation", "Predicted against true values",
                arena_format(page->arena, "<bdi>%s</bdi>%s, for %s%s. Dashed lines mark no error.",
                             markup_escape(page->arena, target),
                             model->net.outputs > 1 ? ", the first target" : "", part, samples));
    fputs("<div class=\"beside\">", page->out);
    chart_of_predictions(page->out, evaluation->points, evaluation->point_count);
    chart_of_errors(page->out, evaluation->points, evaluation->point_count);
    fputs("</div>" MARKUP_CARD_END, page->out);
}

void section_validation(const Page *page) {
    const Evaluation *evaluation = &page->facts->validation;
    const char *samples =
        arena_format(page->arena, "%s validation samples after epoch %d",
                     text_count(evaluation->samples).text, page->facts->latest_epoch);
    if (evaluation->classes)
        show_classes(page, samples);
    else if (evaluation->point_count)
        show_values(page, samples);
}
