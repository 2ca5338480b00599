#include "tests/job/support.h"
#include "util/table.h"

static char *flatten(const char *bytes, size_t size, GError **error) {
    g_autoptr(Table) table = table_parse("t.csv", bytes, size, error);
    if (!table)
        return NULL;
    g_autofree char *header = g_strjoinv("|", (char **)table->columns);
    GString *text = g_string_new(header);
    for (size_t i = 0; i < table->row_count * table->column_count; i++)
        g_string_append_printf(text, "%c%s", i % table->column_count ? '|' : '/', table->cells[i]);
    return g_string_free(text, false);
}

static void test_a_table_is_the_same_however_it_was_saved(void **state) {
    (void)state;
    const char *saved[] = {
        "a,b\n1,x y\n2,z\n",
        "a,b\n1,x y\n2,z",
        "\ufeffa,b\r\n1,x y\r\n2,z\r\n",
        "a,b\r1,x y\r2,z\r",
        "a;b\n1;x y\n2;z\n",
        "a\tb\n1\tx y\n2\tz\n",
        "sep=;\na;b\n1;x y\n2;z\n",
        "\n\na,b\n\n1,x y\n,\n \n\"\",\"\"\n2,z\n,\n",
        "Cases\n\na,b\n1,x y\n2,z\n",
        "Cases,\n,\na,b\n1,x y\n2,z\n",
        "Cases, second try\na;b\n1;x y\n2;z\n",
        "# made by hand, today, quickly\na,b\n1,x y\n2,z\n",
        "\"a\", \"b\"\n1, x y \n\"2\",\"z\"\n",
        "a,b,,\n1,x y,,\n2,z,,\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(saved); i++) {
        g_autofree char *flat = flatten(saved[i], strlen(saved[i]), NULL);
        if (g_strcmp0(flat, "a|b/1|x y/2|z") != 0)
            fail_msg("%s gave %s", saved[i], flat);
    }
    static const char utf16[] = "\xff\xfe"
                                "a\0\t\0b\0\r\0\n\0\xe9\0\t\0z\0";
    g_autofree char *flat = flatten(utf16, sizeof utf16 - 1, NULL);
    assert_string_equal(flat, "a|b/\u00e9|z");
}

static void test_cells_keep_their_bytes(void **state) {
    (void)state;
    static const struct example cases[] = {
        {"a,b\n\"x,\"\"y\"\"\nz\",\" \"\n", "a|b/x,\"y\"\nz| "},
        {"a,b\n\xff,\n5\" disk,;\n", "a|b/\xff|/5\" disk|;"},
        {"a\n\"\"\nx;y\nz\n", "a//x;y/z"},
        {"a;b\n1,5;2,5\n3,5;4,5\n", "a|b/1,5|2,5/3,5|4,5"},
        {"a,b\n", "a|b"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *flat = flatten(cases[i].text, strlen(cases[i].text), NULL);
        assert_non_null(flat);
        assert_string_equal(flat, cases[i].expected);
    }
}

static void test_errors_name_the_line(void **state) {
    (void)state;
    static const struct example cases[] = {
        {"a,b\r\n1,2\r\n\r\n3,4,5\r\n", "t.csv:4: this row has 3 cells"},
        {"a,b\n\"1\n1\",2\n3\n", "t.csv:4: this row has 1 cell,"},
        {"a,b\n1,2\n3,\"4\n5,6\n", "t.csv:3: a quote is never closed"},
        {"a,a\n1,2\n", "t.csv:1: two columns are named 'a'"},
        {"\n \n", "t.csv is empty"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GError *error = NULL;
        assert_null(flatten(cases[i].text, strlen(cases[i].text), &error));
        assert_refused(cases[i].text, error, cases[i].expected);
    }
    GError *error = NULL;
    assert_null(flatten("PK\3\4\0", 5, &error));
    assert_refused("a workbook", error, "not a text file");
}

static void test_columns_and_numbers(void **state) {
    (void)state;
    static const char text[] = "Run Time;name\n1,5;x\n";
    g_autoptr(Table) table = table_parse("t.csv", text, strlen(text), NULL);
    assert_int_equal(table_column(table, "run_time"), 0);
    assert_int_equal(table_column(table, "size"), -1);
    double number;
    assert_true(table_number(table, 0, 0, &number, NULL) && number == 1.5);
    GError *error = NULL;
    table_number(table, 0, 1, &number, &error);
    assert_refused("text", error, "t.csv:2: name is 'x'");
}

static void test_written_text_stays_text_in_a_spreadsheet(void **state) {
    (void)state;
    g_autoptr(GString) out = g_string_new(NULL);
    table_write_row(out, (const char *[]){"=1+1", "-3.5", " @x", "a,\"b\"", NULL, "-x", "ok"}, 7);
    assert_string_equal(out->str, "\"'=1+1\",-3.5,\"' @x\",\"a,\"\"b\"\"\",,\"'-x\",ok\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_table_is_the_same_however_it_was_saved),
        cmocka_unit_test(test_cells_keep_their_bytes),
        cmocka_unit_test(test_errors_name_the_line),
        cmocka_unit_test(test_columns_and_numbers),
        cmocka_unit_test(test_written_text_stays_text_in_a_spreadsheet),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
