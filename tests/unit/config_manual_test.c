// Holds the manual page to the option tables.
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "base/file.h"
#include "config/dnntk.h"
#include "config/options.h"
#include "support/config_text.h"

static const char *read_page(Arena *arena) {
    char *page = NULL;
    Error *error = file_read(arena, "man/dnntrain-config.5.md", 1 << 20, &page, NULL);
    assert_null(error);
    return page;
}

// The table rows that start with a quoted name, from `heading` to the next one.
static TextList rows_under(Arena *arena, const char *heading) {
    TextList lines = text_split(arena, read_page(arena), '\n'), rows = {0};
    bool is_under = false;
    for (int i = 0; i < lines.count; i++) {
        if (lines.items[i][0] == '#')
            is_under = strncmp(lines.items[i], heading, strlen(heading)) == 0;
        if (is_under && strncmp(lines.items[i], "| `", 3) == 0)
            ARENA_PUSH(arena, rows.items, rows.count, lines.items[i] + 1);
    }
    return rows;
}

// What a cell has in backquotes, joined by '|'.
static const char *quoted_in(Arena *arena, const char *cell) {
    TextList parts = text_split(arena, cell, '`'), quoted = {0};
    for (int i = 1; i < parts.count; i += 2)
        ARENA_PUSH(arena, quoted.items, quoted.count, parts.items[i]);
    return text_join(arena, quoted, "|");
}

static void check_row(Arena *arena, const Option *option, const char *row) {
    TextList cells = text_split(arena, row, '|');
    bool is_neutral = option->flags & OPTION_NEUTRAL;
    assert_string_equal(cells.items[0],
                        arena_format(arena, "`%s`%s", option->key, is_neutral ? " †" : ""));
    const char *defaults = option->fallback;
    for (int i = 0; i < COUNT_OF(option->special) && option->special[i].when; i++) {
        const char *special = option->special[i].fallback;
        defaults = arena_format(arena, "%s|%s", defaults, special + (*special == '='));
    }
    if (defaults)
        assert_string_equal(quoted_in(arena, cells.items[1]), defaults);
    else
        assert_string_equal(cells.items[1], option->flags & OPTION_REQUIRED ? "required" : "-");
    for (const Word *word = option->words; word && word->text; word++)
        assert_string_equal(strstr(row, arena_format(arena, "`%s`", word->text)) ? word->text : row,
                            word->text);
}

static void every_key_has_its_row(void **state) {
    (void)state;
    for (int t = 0; t < TABLE_COUNT; t++) {
        SCOPED_ARENA(arena);
        const OptionTable *table = option_tables[t];
        TextList rows = rows_under(&arena, arena_format(&arena, "## [%s", table->name));
        for (int i = 0; i < MIN(rows.count, table->count); i++)
            check_row(&arena, &table->options[i], rows.items[i]);
        assert_int_equal(rows.count, table->count);
    }
}

static void dnntk_names_are_right(void **state) {
    (void)state;
    SCOPED_ARENA(arena);
    TextList rows = rows_under(&arena, "# DNNTK CONFIGS");
    assert_int_equal(rows.count, 20);
    for (int i = 0; i < rows.count; i++) {
        TextList names = text_split(&arena, quoted_in(&arena, rows.items[i]), '|');
        assert_string_equal(dnntk_our_name(&arena, names.items[0]), names.items[1]);
    }
}

static void examples_are_accepted(void **state) {
    (void)state;
    SCOPED_ARENA(arena);
    static const char fence[] = "```ini\n";
    int count = 0;
    for (const char *at = read_page(&arena); (at = strstr(at, fence)); count++) {
        at += strlen(fence);
        config_accepted(&arena, arena_format(&arena, "%.*s", (int)strcspn(at, "`"), at), "");
    }
    assert_true(count >= 2);
}

// A default that is spelled another way than it is listed would look changed in every log.
static void defaults_are_listed_as_such(void **state) {
    (void)state;
    static const char *const choices[] = {
        "train.optimizer=adamw|train.schedule=exponential|parallel.mode=average|net.loss=huber",
        "train.optimizer=adagrad|train.schedule=step|parallel.mode=server",
        "train.optimizer=rmsprop", "train.optimizer=sgd"};
    for (int c = 0; c < COUNT_OF(choices); c++) {
        SCOPED_ARENA(arena);
        const char *typed = arena_format(
            &arena, "%s|data.train=a|output.prefix=p|layer.p.type=max_pool", choices[c]);
        SettingList list = config_list(&arena, config_accepted(&arena, "[layer p]", typed));
        for (int i = 0; i < list.count; i++)
            assert_int_equal(list.items[i].is_default,
                             !strstr(typed, arena_format(&arena, "%s=", list.items[i].name)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_has_its_row), cmocka_unit_test(dnntk_names_are_right),
        cmocka_unit_test(examples_are_accepted), cmocka_unit_test(defaults_are_listed_as_such)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
