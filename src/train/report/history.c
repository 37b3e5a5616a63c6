// How the run has gone: headline figures, curves, and where the time went.
#include "train/report/chart.h"
#include "train/report/sections.h"

static const Chart SCORES[] = {
    {"accuracy",
     "Validation accuracy",
     SCALE_PERCENT,
     markup_percent,
     {{"valid_accuracy", "validation"}}},
    {"rmse", "Validation RMSE", SCALE_LOSS, markup_number, {{"valid_rmse", "validation"}}},
    {"auc", "Validation AUC", SCALE_CLOSE, markup_number, {{"valid_auc", "validation"}}},
    {"r2", "Validation R²", SCALE_CLOSE, markup_number, {{"valid_r2", "validation"}}},
};
static const Chart LOSS = {"loss",
                           "Loss",
                           SCALE_LOSS,
                           markup_number,
                           {{"train_loss", "training"}, {"valid_loss", "validation"}}};
static const Chart PACE[] = {
    {"rate", "Learning rate", SCALE_FROM_ZERO, markup_number, {{"learning_rate", "latest"}}},
    {"speed",
     "Samples a second",
     SCALE_FROM_ZERO,
     markup_rounded,
     {{"samples_per_second", "latest"}}},
};

// The epoch of PREFIX.best.wts, or NULL.
static const MetricsLine *best_line(const MetricsFile *metrics) {
    const MetricsLine *best = NULL;
    double lowest = INFINITY;
    for (int i = 0; i < metrics->count; i++) {
        double loss = metrics_figure(&metrics->lines[i], "valid_loss");
        if (loss < lowest) {
            lowest = loss;
            best = &metrics->lines[i];
        }
    }
    return best;
}

static void headline(const Page *page, const char *title, ShortText value, const char *note) {
    fprintf(page->out, "<div><dt>%s</dt><dd>%s</dd><dd class=\"note\">%s</dd></div>\n", title,
            value.text, note);
}

void section_headlines(const Page *page) {
    const MetricsFile *metrics = &page->metrics;
    if (!metrics->count)
        return;
    const MetricsLine *last = &metrics->lines[metrics->count - 1], *best = best_line(metrics);
    fputs("<dl class=\"headlines\">\n", page->out);
    if (best) {
        const char *note = arena_format(page->arena, "best model, epoch %d", best->epoch);
        for (int i = 0; i < COUNT_OF(SCORES); i++) {
            double score = metrics_figure(best, SCORES[i].curves->figure);
            if (!isnan(score))
                headline(page, SCORES[i].title, SCORES[i].format(score), note);
        }
        headline(page, "Validation loss", markup_number(metrics_figure(best, "valid_loss")), note);
    }
    headline(page, "Training loss", markup_number(metrics_figure(last, "train_loss")),
             arena_format(page->arena, "epoch %d", last->epoch));
    double seconds = 0, samples = 0;
    for (int i = 0; i < metrics->count; i++) {
        seconds += metrics_figure(&metrics->lines[i], "seconds");
        samples += metrics_figure(&metrics->lines[i], "samples");
    }
    headline(page, "Training time", markup_duration(seconds),
             arena_format(page->arena, "%s epoch%s", text_count(metrics->count).text,
                          metrics->count > 1 ? "s" : ""));
    headline(page, "Throughput", markup_rounded(samples / seconds), "samples a second");
    fputs("</dl>\n", page->out);
}

void section_learning(const Page *page) {
    const MetricsLine *best = best_line(&page->metrics);
    chart_of_epochs(page->out, &LOSS, &page->metrics, best);
    for (int i = 0; i < COUNT_OF(SCORES); i++)
        chart_of_epochs(page->out, &SCORES[i], &page->metrics, best);
}

void section_pace(const Page *page) {
    for (int i = 0; i < COUNT_OF(PACE); i++)
        chart_of_epochs(page->out, &PACE[i], &page->metrics, NULL);
}

static const char *time_note(const Page *page) {
    const RunFacts *facts = page->facts;
    int first = facts->latest_epoch - facts->finished_epochs + 1;
    const char *epochs = first == facts->latest_epoch ? arena_format(page->arena, "Epoch %d", first)
                                                      : arena_format(page->arena, "Epochs %d to %d",
                                                                     first, facts->latest_epoch);
    if (facts->job->world->size == 1)
        return epochs;
    return arena_format(page->arena, "%s on rank 0, which sent %s", epochs,
                        text_bytes(facts->spent.bytes_sent).text);
}

void section_time(const Page *page) {
    const RunFacts *facts = page->facts;
    const TimeSpent *spent = &facts->spent;
    double busy = spent->compute + spent->communication + spent->data + spent->validation;
    double total = fmax(facts->seconds, busy), x = 0;
    const struct {
        const char *name, *style;
        double seconds;
        bool applies;
    } parts[] = {
        {"Compute", "training", spent->compute, true},
        {"Communication", "communication", spent->communication, facts->job->world->size > 1},
        {"Waiting for data", "data", spent->data, true},
        {"Validation", "validation", spent->validation, facts->validation.samples > 0},
        {"Saving and logging", "latest", total - busy, true},
    };
    markup_card(page->out, "time", "Where the time went", time_note(page));
    fputs("<svg class=\"shares\" aria-hidden=\"true\">", page->out);
    for (int i = 0; i < COUNT_OF(parts); i++) {
        double width = 100 * parts[i].seconds / total;
        fprintf(page->out, "<rect class=\"%s\" x=\"%.2f%%\" width=\"%.2f%%\" height=\"100%%\"/>",
                parts[i].style, x, width);
        x += width;
    }
    fputs("</svg>\n<table>\n", page->out);
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].applies)
            fprintf(page->out,
                    "<tr><td><i class=\"%s\"></i>%s<td class=\"figure note\">%s"
                    "<td class=\"figure\">%.0f%%\n",
                    parts[i].style, parts[i].name, markup_duration(parts[i].seconds).text,
                    100 * parts[i].seconds / total);
    fputs("</table>\n" MARKUP_CARD_END, page->out);
}
