// Values of several parts: durations, ranges, sizes, devices and lists of numbers.
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "config/options.h"
#include "config/values.h"

static const struct {
    char letter;
    int seconds;
} time_units[] = {{'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}};

// Reads up to `room` whole numbers with `separator` between them. Returns how many, or 0.
static int split_integers(Arena *arena, const char *text, char separator, double least, double most,
                          int64_t *values, int room) {
    TextList parts = text_split(arena, text, separator);
    if (parts.count > room)
        return 0;
    for (int i = 0; i < parts.count; i++)
        if (!integer_within(parts.items[i], least, most, &values[i]))
            return 0;
    return parts.count;
}

static char *lower_case(Arena *arena, const char *text) {
    char *lower = arena_format(arena, "%s", unquoted(arena, text));
    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return lower;
}

// "11h45m": each unit at most once, largest first.
static bool read_units(const char *text, double *seconds) {
    *seconds = 0;
    for (int i = 0; i < COUNT_OF(time_units); i++) {
        char *end;
        double amount = strtod(text, &end);
        if (end == text || end != text + strspn(text, "0123456789."))
            break;
        end += strspn(end, " ");
        if (*end != time_units[i].letter)
            continue;
        *seconds += amount * time_units[i].seconds;
        text = end + 1 + strspn(end + 1, " ");
        if (!*text)
            return true;
    }
    return false;
}

// Slurm's H:M:S and D-H[:M[:S]]. Its "11:45" means minutes and seconds, which few expect.
static bool read_slurm_time(Arena *arena, const char *text, double *seconds) {
    TextList halves = text_split(arena, text, '-');
    int64_t parts[4] = {0};
    bool has_days = halves.count == 2;
    if (halves.count != 1 && !(has_days && integer_within(halves.items[0], 0, 1e9, parts)))
        return false;
    if (split_integers(arena, halves.items[has_days], ':', 0, 1e9, parts + 1, 3) <
        (has_days ? 1 : 3))
        return false;
    *seconds = 0;
    for (int i = 0; i < COUNT_OF(time_units); i++)
        *seconds += (double)parts[i] * time_units[i].seconds;
    return true;
}

static const char *parse_duration(Arena *arena, const Option *option, const char *text,
                                  void *field) {
    double *seconds = field;
    int word;
    text = lower_case(arena, text);
    if (word_lookup(option->words, text, &word)) {
        *seconds = word;
        return NULL;
    }
    if (!read_units(text, seconds) && !read_slurm_time(arena, text, seconds))
        return "a time with its units, such as 90s, 11h45m, 1d or 11:45:00";
    if (isfinite(*seconds) && number_within(option, number_text(arena, *seconds), seconds))
        return NULL;
    return wanted_within(arena, option, "a time, in seconds,");
}

static const char *spell_duration(Arena *arena, const Option *option, const void *field) {
    double seconds = *(const double *)field;
    const char *text = word_for(option->words, seconds);
    if (text)
        return text;
    if (seconds < 1 || seconds != floor(seconds))
        return arena_format(arena, "%.9gs", seconds);
    text = "";
    int64_t rest = (int64_t)seconds;
    for (int i = 0; i < COUNT_OF(time_units); rest %= time_units[i++].seconds)
        if (rest >= time_units[i].seconds)
            text = arena_format(arena, "%s%" PRId64 "%c", text, rest / time_units[i].seconds,
                                time_units[i].letter);
    return text;
}

const ValueKind value_duration = {parse_duration, spell_duration};

static const char *parse_range(Arena *arena, const Option *option, const char *text, void *field) {
    (void)option;
    int64_t ends[2] = {0};
    int count = split_integers(arena, unquoted(arena, text), '-', 0, 0x1p53, ends, 2);
    if (!count || ends[count - 1] < ends[0])
        return "FIRST-LAST, counted from 0 and with both ends included, such as 0-2699";
    *(Span *)field = (Span){ends[0], ends[count - 1] - ends[0] + 1};
    return NULL;
}

static const char *spell_range(Arena *arena, const Option *option, const void *field) {
    (void)option;
    const Span *span = field;
    if (!span->count)
        return "";
    return arena_format(arena, "%" PRId64 "-%" PRId64, span->first, span->first + span->count - 1);
}

const ValueKind value_range = {parse_range, spell_range};

static const char *parse_shape(Arena *arena, const Option *option, const char *text, void *field) {
    int64_t sizes[3] = {1, 1, 1};
    if (split_integers(arena, lower_case(arena, text), 'x', 1, option->most, sizes, 3) < 2 ||
        (double)sizes[0] * (double)sizes[1] * (double)sizes[2] > option->most)
        return arena_format(arena, "HEIGHTxWIDTHxCHANNELS, such as 28x28x1, with %s values at most",
                            text_count((int64_t)option->most).text);
    *(Shape *)field = (Shape){(int)sizes[0], (int)sizes[1], (int)sizes[2]};
    return NULL;
}

static const char *spell_shape(Arena *arena, const Option *option, const void *field) {
    (void)option;
    const Shape *shape = field;
    if (!shape->height)
        return "";
    return arena_format(arena, "%dx%dx%d", shape->height, shape->width, shape->channels);
}

const ValueKind value_shape = {parse_shape, spell_shape};

static const char *parse_extent(Arena *arena, const Option *option, const char *text, void *field) {
    int word;
    text = lower_case(arena, text);
    if (word_lookup(option->words, text, &word)) {
        *(Extent *)field = (Extent){word, word};
        return NULL;
    }
    int64_t sizes[2] = {0};
    int count = split_integers(arena, text, 'x', option->least, option->most, sizes, 2);
    if (!count)
        return wanted_within(arena, option, "one number or DOWNxACROSS, each");
    *(Extent *)field = (Extent){count == 2 ? (int)sizes[0] : -1, (int)sizes[count - 1]};
    return NULL;
}

static const char *spell_extent(Arena *arena, const Option *option, const void *field) {
    const Extent *extent = field;
    const char *word = word_for(option->words, extent->across);
    if (word)
        return word;
    return extent->down < 0 ? arena_format(arena, "%d", extent->across)
                            : arena_format(arena, "%dx%d", extent->down, extent->across);
}

const ValueKind value_extent = {parse_extent, spell_extent};

static const char *parse_device(Arena *arena, const Option *option, const char *text, void *field) {
    DeviceRequest *device = field;
    TextList parts = text_split(arena, unquoted(arena, text), ':');
    int kind;
    int64_t gpu = -1;
    if (parts.count < 1 || parts.count > 2 || !word_lookup(option->words, parts.items[0], &kind) ||
        (parts.count == 2 &&
         (kind == DEVICE_CPU || !integer_within(parts.items[1], 0, option->most, &gpu))))
        return "auto, cpu, cuda, or cuda:K for GPU number K";
    device->kind = kind;
    device->gpu = (int)gpu;
    device->gpu_is_preferred = kind == DEVICE_AUTO && gpu >= 0;
    return NULL;
}

static const char *spell_device(Arena *arena, const Option *option, const void *field) {
    const DeviceRequest *device = field;
    const char *kind = word_for(option->words, device->kind);
    return device->gpu < 0 ? kind : arena_format(arena, "%s:%d", kind, device->gpu);
}

const ValueKind value_device = {parse_device, spell_device};

static int compare_integers(const void *a, const void *b) {
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static const char *parse_integers(Arena *arena, const Option *option, const char *text,
                                  void *field) {
    TextList items = list_items(arena, unquoted(arena, text));
    IntegerList list = {ARENA_NEW(arena, int, items.count + 1), 0};
    for (int i = 0; i < items.count; i++) {
        int64_t value;
        if (!integer_within(items.items[i], option->least, option->most, &value))
            return wanted_within(arena, option, "a list of whole numbers");
        list.items[i] = (int)value;
    }
    qsort(list.items, (size_t)items.count, sizeof(int), compare_integers);
    for (int i = 0; i < items.count; i++)
        if (!list.count || list.items[i] != list.items[list.count - 1])
            list.items[list.count++] = list.items[i];
    *(IntegerList *)field = list;
    return NULL;
}

static const char *spell_integers(Arena *arena, const Option *option, const void *field) {
    (void)option;
    IntegerList list = *(const IntegerList *)field;
    TextList items = {0};
    for (int i = 0; i < list.count; i++)
        ARENA_PUSH(arena, items.items, items.count, arena_format(arena, "%d", list.items[i]));
    return text_join(arena, items, ", ");
}

const ValueKind value_integers = {parse_integers, spell_integers};

static const char *parse_hidden(Arena *arena, const Option *option, const char *text, void *field) {
    IntegerList *sizes = field;
    text = unquoted(arena, text);
    if (strcasecmp(text, "none") == 0)
        return NULL;
    const char *wanted = wanted_within(arena, option, "none, or sizes like 512, 256 or 6 * 2048,");
    TextList items = list_items(arena, text);
    for (int i = 0; i < items.count; i++) {
        int64_t factors[2] = {0};
        int count = split_integers(arena, items.items[i], '*', 1, option->most, factors, 2);
        if (!count || *items.items[i] == '0') // "2,048" is not two layers
            return wanted;
        int64_t repeats = count == 2 ? factors[0] : 1;
        if (sizes->count + repeats >= MOST_LAYERS)
            return arena_format(arena, "at most %s layers with the output; write LAYERS * UNITS",
                                text_count(MOST_LAYERS).text);
        while (repeats--)
            ARENA_PUSH(arena, sizes->items, sizes->count, (int)factors[count - 1]);
    }
    return items.count ? NULL : wanted;
}

const ValueKind value_hidden = {parse_hidden, spell_integers};

static const char *parse_class_weights(Arena *arena, const Option *option, const char *text,
                                       void *field) {
    NetSettings *net = field;
    text = unquoted(arena, text);
    net->balance_classes = strcasecmp(text, "balanced") == 0;
    if (net->balance_classes || strcasecmp(text, "none") == 0)
        return NULL;
    TextList items = list_items(arena, text);
    double sum = 0;
    for (int i = 0; i < items.count; i++) {
        double weight;
        if (!number_within(option, items.items[i], &weight))
            return wanted_within(arena, option, "none, balanced, or for each class a number");
        ARENA_PUSH(arena, net->class_weights.items, net->class_weights.count, weight);
        sum += weight;
    }
    return sum > 0 ? NULL : "at least one weight above 0";
}

static const char *spell_class_weights(Arena *arena, const Option *option, const void *field) {
    (void)option;
    const NetSettings *net = field;
    TextList items = {0};
    for (int i = 0; i < net->class_weights.count; i++)
        ARENA_PUSH(arena, items.items, items.count,
                   number_text(arena, net->class_weights.items[i]));
    return items.count ? text_join(arena, items, ", ") : net->balance_classes ? "balanced" : "none";
}

const ValueKind value_class_weights = {parse_class_weights, spell_class_weights};
