#include "util/table.h"

#include "base/name.h"
#include "util/text.h"

#include <csv.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { SAMPLE_ROWS = 50, COLUMNS_MAX = 16384 };

/* A row as the file has it. Blank ones are never recorded. */
struct raw_row {
    size_t first_cell;
    unsigned line;
    unsigned width;  /* Cells, empty ones included. */
    unsigned used;   /* Up to the last that holds something. */
    unsigned filled; /* Those that hold something, if only "". */
};

struct raw_table {
    GStringChunk *storage;
    GPtrArray *cells;
    GArray *rows;
    struct raw_row open;
    unsigned line;
    bool unclosed_quote;
};

static void on_cell(void *bytes, size_t size, void *context) {
    struct raw_table *raw = context;
    g_ptr_array_add(raw->cells,
                    bytes ? g_string_chunk_insert_len(raw->storage, bytes, (gssize)size) : "");
    raw->open.width++;
    if (bytes) {
        raw->open.used = raw->open.width;
        raw->open.filled++;
    }
}

static void on_row(int terminator, void *context) {
    (void)terminator;
    struct raw_table *raw = context;
    /* A lone "" is an empty value; a row of several is how some programs save a blank row. */
    bool blank = raw->open.filled == 0 || raw->open.width > 1;
    for (size_t i = raw->open.first_cell; blank && i < raw->cells->len; i++)
        blank = !*(const char *)raw->cells->pdata[i];
    if (blank)
        g_ptr_array_set_size(raw->cells, (int)raw->open.first_cell);
    else
        g_array_append_val(raw->rows, raw->open);
    raw->open = (struct raw_row){.first_cell = raw->cells->len, .line = raw->line + 1};
}

static struct raw_table raw_table_read(const char *text, char separator, size_t rows_max) {
    struct raw_table raw = {.storage = g_string_chunk_new(1 << 14),
                            .cells = g_ptr_array_new(),
                            .rows = g_array_new(false, false, sizeof(struct raw_row)),
                            .open.line = 1};
    struct csv_parser parser;
    csv_init(&parser, CSV_EMPTY_IS_NULL | CSV_REPALL_NL);
    csv_set_delim(&parser, separator);
    csv_set_blk_size(&parser, 1 << 16);
    while (*text && raw.rows->len < rows_max) {
        size_t length = strcspn(text, "\r\n");
        length += text[length] == '\r' && text[length + 1] == '\n' ? 2 : text[length] != '\0';
        raw.line++;
        csv_parse(&parser, text, length, on_cell, on_row, &raw);
        text += length;
    }
    csv_set_opts(&parser, CSV_EMPTY_IS_NULL | CSV_STRICT | CSV_STRICT_FINI);
    raw.unclosed_quote = csv_fini(&parser, on_cell, on_row, &raw) != 0;
    csv_free(&parser);
    return raw;
}

static void raw_table_clear(struct raw_table *raw) {
    g_clear_pointer(&raw->storage, g_string_chunk_free);
    g_ptr_array_unref(raw->cells);
    g_array_unref(raw->rows);
}
typedef struct raw_table RawTable;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RawTable, raw_table_clear)

static const struct raw_row *row_at(const struct raw_table *raw, size_t index) {
    return &g_array_index(raw->rows, struct raw_row, index);
}

/* The width above 1 that most of the first rows have, and how many have it. */
static unsigned usual_width(const struct raw_table *raw, size_t *votes) {
    size_t count = MIN(raw->rows->len, SAMPLE_ROWS);
    unsigned usual = 1;
    *votes = 0;
    for (size_t i = 0; i < count; i++) {
        size_t same = 0;
        for (size_t j = 0; j < count; j++)
            same += row_at(raw, j)->width == row_at(raw, i)->width;
        if (row_at(raw, i)->width > 1 && same > *votes) {
            *votes = same;
            usual = row_at(raw, i)->width;
        }
    }
    return usual;
}

/* The first row that is not a title: a lone cell or a comment, above rows of several. */
static size_t header_index(const struct raw_table *raw) {
    size_t votes;
    unsigned width = usual_width(raw, &votes);
    size_t index = 0;
    for (; index < raw->rows->len; index++) {
        const struct raw_row *row = row_at(raw, index);
        const char *first = raw->cells->pdata[row->first_cell];
        if (row->used > 1 && (row->width == width || *first != '#'))
            break;
    }
    return votes >= 2 && index < votes + 4 && index + 1 < raw->rows->len ? index : 0;
}

/* The separator that splits the header, and splits the most rows evenly. */
static char find_separator(const char *name, const char *text) {
    char best = g_str_has_suffix(name, ".tsv") || g_str_has_suffix(name, ".TSV") ? '\t' : ',';
    size_t best_votes = 0;
    for (const char *candidate = "\t;,|"; *candidate; candidate++) {
        g_auto(RawTable) sample = raw_table_read(text, *candidate, SAMPLE_ROWS);
        size_t votes;
        usual_width(&sample, &votes);
        if (votes > best_votes && row_at(&sample, header_index(&sample))->width > 1) {
            best_votes = votes;
            best = *candidate;
        }
    }
    return best;
}

static bool take_columns(struct table *table, const struct raw_table *raw,
                         const struct raw_row *header, GError **error) {
    if (header->used > COLUMNS_MAX)
        return input_fail(error, "%s:%u: there are %u columns; the most is %d", table->name,
                          header->line, header->used, COLUMNS_MAX);
    table->column_count = header->used;
    table->columns = g_new0(const char *, header->used + 1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < header->used; i++) {
        char *name = raw->cells->pdata[header->first_cell + i];
        if (*name && !g_hash_table_add(seen, name))
            return input_fail(error,
                              "%s:%u: two columns are named '%.60s'; the first row must give each "
                              "column a name of its own",
                              table->name, header->line, name);
        table->columns[i] = name;
    }
    return true;
}

static bool take_rows(struct table *table, const struct raw_table *raw, size_t first,
                      GError **error) {
    table->row_count = raw->rows->len - first;
    table->lines = g_new(unsigned, table->row_count);
    for (size_t i = 0; i < table->row_count; i++) {
        const struct raw_row *row = row_at(raw, first + i);
        table->lines[i] = row->line;
        if (row->used > table->column_count || row->width < table->column_count)
            return table_fail(table, i, error,
                              "this row has %u cell%s, but the header on line %u has %zu; %s",
                              row->width, row->width == 1 ? "" : "s", row_at(raw, first - 1)->line,
                              table->column_count,
                              row->width < table->column_count
                                  ? "complete or remove the row"
                                  : "put double quotes around a cell that holds the separator");
    }
    table->cells = g_new(const char *, table->row_count * table->column_count);
    for (size_t i = 0; i < table->row_count; i++)
        memcpy(table->cells + i * table->column_count,
               raw->cells->pdata + row_at(raw, first + i)->first_cell,
               table->column_count * sizeof *table->cells);
    return true;
}

static bool fill(struct table *table, const char *text, GError **error) {
    table->separator = find_separator(table->name, text);
    g_auto(RawTable) raw = raw_table_read(text, table->separator, SIZE_MAX);
    table->storage = g_steal_pointer(&raw.storage);
    if (raw.unclosed_quote)
        return input_fail(error,
                          "%s:%u: a quote is never closed; write a cell that holds quotes as "
                          "\"a \"\"b\"\" c\"",
                          table->name, raw.open.line);
    if (raw.rows->len == 0)
        return input_fail(error, "%s is empty; its first row should name the columns", table->name);
    size_t header = header_index(&raw);
    return take_columns(table, &raw, row_at(&raw, header), error) &&
           take_rows(table, &raw, header + 1, error);
}

static struct table *table_from_text(const char *name, const char *text, GError **error) {
    struct table *table = g_new0(struct table, 1);
    table->name = g_strdup(name);
    if (fill(table, text, error))
        return table;
    table_free(table);
    return NULL;
}

struct table *table_load(const char *path, GError **error) {
    g_autofree char *text = text_load(path, error);
    return text ? table_from_text(path, text, error) : NULL;
}

struct table *table_parse(const char *name, const char *bytes, size_t size, GError **error) {
    g_autofree char *text = text_decode(name, bytes, size, error);
    return text ? table_from_text(name, text, error) : NULL;
}

void table_free(struct table *table) {
    if (!table)
        return;
    g_clear_pointer(&table->storage, g_string_chunk_free);
    g_free(table->name);
    g_free(table->columns);
    g_free(table->cells);
    g_free(table->lines);
    g_free(table);
}

int table_column(const struct table *table, const char *name) {
    for (size_t i = 0; i < table->column_count; i++)
        if (name_equal(table->columns[i], name))
            return (int)i;
    return -1;
}

static bool read_number(const char *text, double *number) {
    char *end;
    *number = g_ascii_strtod(text, &end);
    return end != text && !*end && isfinite(*number);
}

bool table_number(const struct table *table, size_t row, size_t column, double *number,
                  GError **error) {
    const char *cell = table_cell(table, row, column);
    if (read_number(cell, number))
        return true;
    g_autofree char *with_point = g_strdelimit(g_strdup(cell), ",", '.');
    if (table->separator != ',' && read_number(with_point, number))
        return true;
    return table_fail(table, row, error, "%.60s is '%.60s'; write a plain number such as 1234.5",
                      table->columns[column], cell);
}

bool table_fail(const struct table *table, size_t row, GError **error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return input_fail(error, "%s:%u: %s", table->name, table->lines[row], message);
}

static void write_cell(GString *out, const char *cell) {
    double number;
    const char *start = cell + strspn(cell, " ");
    bool formula = *start && strchr("=+-@\t\r\n", *start) && !read_number(cell, &number);
    if (!formula && !strpbrk(cell, "\",;\t\r\n") && start == cell && !g_str_has_suffix(cell, " ")) {
        g_string_append(out, cell);
        return;
    }
    g_autofree char *text = g_strconcat(formula ? "'" : "", cell, NULL);
    size_t at = out->len, length = strlen(text), size = csv_write(NULL, 0, text, length);
    g_string_set_size(out, at + size);
    csv_write(out->str + at, size, text, length);
}

void table_write_row(GString *out, const char *const *cells, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            g_string_append_c(out, ',');
        write_cell(out, cells[i] ? cells[i] : "");
    }
    g_string_append_c(out, '\n');
}
