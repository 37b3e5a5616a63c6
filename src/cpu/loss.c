// Losses and softmax, a row at a time.
#include "cpu/operations.h"

enum { CYCLES_AN_OUTPUT = 4, CYCLES_A_ROW = 100, TERMS_AT_ONCE = 512 };

static double cycles_for(Matrix outputs) {
    return CYCLES_AN_OUTPUT * matrix_size(outputs) + (double)CYCLES_A_ROW * outputs.rows;
}

// Turns the bits of floats into integers in the same order, and back. Not every compiler
// vectorises a maximum of floats.
INLINED int32_t in_order(int32_t bits) {
    return bits ^ (bits >> 31 & INT32_MAX);
}

// For so few classes, summing across vectors would take longer than the work itself.
INLINED SoftmaxPart short_softmax_part(const float *logits, int count, int first_output,
                                       float *exps) {
    int best = 0;
    for (int i = 1; i < count; i++)
        best = logits[i] > logits[best] ? i : best;
    SoftmaxPart part = {logits[best], 0, 0, (float)(first_output + best)};
    for (int i = 0; i < count; i++) {
        float term = scalar_exp(logits[i] - part.max);
        part.logit_sum += logits[i];
        part.exp_sum += term;
        if (exps)
            exps[i] = term;
    }
    return part;
}

// If `exps` is not NULL it receives exp(logit - max). It may be `logits`.
INLINED SoftmaxPart softmax_part(const float *logits, int count, int first_output, float *exps) {
    if (count > 0 && count < 8)
        return short_softmax_part(logits, count, first_output, exps);
    float logit_sum = 0, exp_sum = 0;
    int32_t top = INT32_MIN;
#pragma omp simd reduction(max : top) reduction(+ : logit_sum)
    for (int i = 0; i < count; i++) {
        int32_t rank = in_order(bits_of(logits[i]));
        top = rank > top ? rank : top;
        logit_sum += logits[i];
    }
    float max = count ? float_of(in_order(top)) : -INFINITY;
    int best = count - 1;
#pragma omp simd reduction(min : best)
    for (int i = 0; i < count; i++) {
        int place = logits[i] == max ? i : count;
        best = place < best ? place : best;
    }
    if (exps) {
#pragma omp simd reduction(+ : exp_sum)
        for (int i = 0; i < count; i++) {
            exps[i] = scalar_exp(logits[i] - max);
            exp_sum += exps[i];
        }
    } else {
#pragma omp simd reduction(+ : exp_sum)
        for (int i = 0; i < count; i++)
            exp_sum += scalar_exp(logits[i] - max);
    }
    return (SoftmaxPart){max, exp_sum, logit_sum, (float)(first_output + best)};
}

typedef struct {
    Matrix logits, output;
    bool logarithm;
    int first_output;
    SoftmaxPart *parts;
} Softmax;

VECTORISED static void parts_task(const void *argument, Task task) {
    const Softmax *job = argument;
    Span rows = task_share(task, job->logits.rows);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        job->parts[row] =
            softmax_part(row_of(job->logits, row), job->logits.cols, job->first_output, NULL);
}

void cpu_softmax_parts(Backend *backend, Matrix logits, int first_output, SoftmaxPart *parts) {
    Softmax job = {.logits = logits, .first_output = first_output, .parts = parts};
    cpu_run(cpu_of(backend), cycles_for(logits), parts_task, &job);
}

VECTORISED static void softmax_task(const void *argument, Task task) {
    const Softmax *job = argument;
    Span rows = task_share(task, job->logits.rows);
    int count = job->logits.cols;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *logits = row_of(job->logits, row);
        float *output = row_of(job->output, row);
        SoftmaxPart part = softmax_part(logits, count, 0, job->logarithm ? NULL : output);
        if (job->logarithm) {
            float log_sum = logf(part.exp_sum);
#pragma omp simd
            for (int i = 0; i < count; i++)
                output[i] = logits[i] - part.max - log_sum;
        } else {
            float share = 1.0f / part.exp_sum;
#pragma omp simd
            for (int i = 0; i < count; i++)
                output[i] *= share;
        }
    }
}

void cpu_softmax(Backend *backend, Matrix logits, Matrix output, bool logarithm) {
    Softmax job = {.logits = logits, .output = output, .logarithm = logarithm};
    cpu_run(cpu_of(backend), cycles_for(logits), softmax_task, &job);
}

typedef struct {
    const Loss *loss;
    const StepValues *step;
} Job;

typedef struct {
    float loss, hits;
} Score;

INLINED SoftmaxPart merged_parts(const Loss *loss, int64_t row) {
    SoftmaxPart whole = loss->parts[row];
    for (int64_t part = 1; part < loss->part_count; part++)
        whole = softmax_merge(whole, loss->parts[part * loss->outputs.rows + row]);
    return whole;
}

INLINED Score cross_entropy_row(const Loss *loss, int64_t row, float *gradient, float factor) {
    const float *logits = row_of(loss->outputs, row);
    int count = loss->outputs.cols, classes = loss->all_outputs;
    float label = *row_of(loss->targets, row), smoothing = loss->rule.smoothing;
    int place = (int)label - loss->first_output;
    bool has_label = place >= 0 && place < count;
    float label_logit = has_label ? logits[place] : 0;
    SoftmaxPart whole = loss->parts ? merged_parts(loss, row)
                                    : softmax_part(logits, count, loss->first_output, gradient);
    if (gradient) {
        if (loss->parts)
#pragma omp simd
            for (int i = 0; i < count; i++)
                gradient[i] = scalar_exp(logits[i] - whole.max);
        float share = 1.0f / whole.exp_sum;
#pragma omp simd
        for (int i = 0; i < count; i++)
            gradient[i] =
                factor * cross_entropy_slope(smoothing, classes, gradient[i] * share, i == place);
    }
    if (loss->predicted)
        loss->predicted[row] = (int32_t)whole.best;
    if (!has_label)
        return (Score){0, 0};
    return (Score){cross_entropy_value(smoothing, classes, whole.max + logf(whole.exp_sum),
                                       label_logit, whole.logit_sum),
                   whole.best == label};
}

// The terms are summed afterwards: GCC drops a vector reduction from a loop that it has copied.
INLINED void take_terms(LossRule rule, const float *outputs, const float *targets, int count,
                        float factor, float *values, float *hits, float *slopes) {
    WITH_CONSTANT (kind, rule.kind, LOSS_COUNT) {
        rule.kind = kind;
        INDEPENDENT
        for (int i = 0; i < count; i++) {
            LossTerm term = loss_term(rule, outputs[i], targets[i]);
            hits[i] = kind == LOSS_BINARY_CROSS_ENTROPY && binary_is_hit(outputs[i], targets[i]);
            values[i] = term.value;
            slopes[i] = factor * term.slope;
        }
    }
}

INLINED Score terms_row(const Loss *loss, int64_t row, float *gradient, float factor) {
    const float *outputs = row_of(loss->outputs, row), *targets = row_of(loss->targets, row);
    float values[TERMS_AT_ONCE], hits[TERMS_AT_ONCE], unwanted[TERMS_AT_ONCE];
    float value_sum = 0, hit_sum = 0, all = (float)loss->all_outputs;
    for (int first = 0; first < loss->outputs.cols; first += TERMS_AT_ONCE) {
        int count = MIN(loss->outputs.cols - first, TERMS_AT_ONCE);
        take_terms(loss->rule, outputs + first, targets + first, count, factor / all, values, hits,
                   gradient ? gradient + first : unwanted);
#pragma omp simd reduction(+ : value_sum, hit_sum)
        for (int i = 0; i < count; i++) {
            value_sum += values[i];
            hit_sum += hits[i];
        }
    }
    return (Score){value_sum / all, hit_sum / all};
}

VECTORISED static void loss_task(const void *argument, Task task) {
    const Job *job = argument;
    const Loss *loss = job->loss;
    Span rows = task_share(task, loss->outputs.rows);
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        float weight = loss->weights ? loss->weights[row] : 1.0f;
        float factor = weight * job->step->gradient_scale;
        float *gradient = loss->gradient.data ? row_of(loss->gradient, row) : NULL;
        Score score = loss->rule.kind == LOSS_CROSS_ENTROPY
                          ? cross_entropy_row(loss, row, gradient, factor)
                          : terms_row(loss, row, gradient, factor);
        RowTotals *totals = &loss->totals[row];
        totals->loss += (double)weight * score.loss;
        totals->hits += (double)weight * score.hits;
        if (!isfinite(score.loss) && !totals->bad_step)
            totals->bad_step = job->step->number;
    }
}

void cpu_loss(Backend *backend, const Loss *loss) {
    Cpu *cpu = cpu_of(backend);
    cpu_run(cpu, cycles_for(loss->outputs), loss_task, &(Job){loss, &cpu->step});
}
