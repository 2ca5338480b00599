/* Reads when hosts were up from FTA, AVT and CSV. */
#include "emulator/model/scenario.h"
#include "emulator/model/trace_file.h"
#include "emulator/model/traces.h"

/* Times beyond this, three years, are taken as counted from 1970 rather than from the trace's
 * start. */
#define UNIX_TIME_MIN_S 1e8

struct spell {
    double start_s, end_s;
    bool up;
};

struct spell_book {
    struct trace_file *file;
    GHashTable *numbers;
    GPtrArray *hosts; /* A GArray of spells for each. */
    double first_s, last_s;
};

static GArray *spells_of(struct spell_book *book, const char *host) {
    guint number = trace_number_of(book->numbers, host);
    if (number == book->hosts->len)
        g_ptr_array_add(book->hosts, g_array_new(false, false, sizeof(struct spell)));
    return book->hosts->pdata[number];
}

static void add_spell(struct spell_book *book, GArray *spells, struct spell spell) {
    if (spell.start_s < 0 || spell.end_s < spell.start_s)
        trace_file_fail(book->file, "the interval from %.15g to %.15g %s", spell.start_s,
                        spell.end_s, spell.start_s < 0 ? "starts before 0" : "runs backwards");
    book->first_s = fmin(book->first_s, spell.start_s);
    book->last_s = fmax(book->last_s, spell.end_s);
    g_array_append_val(spells, spell);
}

static bool read_state(struct trace_file *file, const char *text) {
    static const char *const states[] = {"0", "1", "down", "up", "false", "true"};
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++)
        if (g_ascii_strcasecmp(text, states[i]) == 0)
            return i % 2 == 1;
    trace_file_fail(file, "the state is '%.40s'; write 1 or up, 0 or down", text);
    return false;
}

static void read_fta_row(struct spell_book *book) {
    enum { NODE = 2, PLATFORM = 3, TYPE = 5, START = 6, STOP = 7 };
    struct trace_file *file = book->file;
    struct spell spell = {.start_s = trace_file_number(file, START, "the start time")};
    spell.end_s = trace_file_number(file, STOP, "the stop time");
    if (file->failure)
        return;
    char **fields = (char **)file->fields->pdata;
    spell.up = read_state(file, fields[TYPE]);
    g_autofree char *host = g_strconcat(fields[PLATFORM], " ", fields[NODE], NULL);
    add_spell(book, spells_of(book, host), spell);
}

static void read_avt_row(struct spell_book *book) {
    struct trace_file *file = book->file;
    double intervals = trace_file_number(file, 1, "the number of intervals");
    if (2 + 2 * intervals != file->fields->len || intervals != floor(intervals))
        trace_file_fail(file, "%.15g intervals are announced but %u times follow; expected %s",
                        intervals, file->fields->len - 2, trace_forms[TRACE_AVAILABILITY]);
    GArray *spells = spells_of(book, file->fields->pdata[0]);
    for (size_t i = 2; i < file->fields->len && !file->failure; i += 2) {
        double start_s = trace_file_number(file, i, "a start time");
        add_spell(book, spells,
                  (struct spell){start_s, trace_file_number(file, i + 1, "an end time"), true});
    }
}

static void read_csv_spell(struct spell_book *book) {
    struct trace_file *file = book->file;
    struct spell spell = {.start_s = trace_file_quantity(file, COLUMN_START, REQUIRED)};
    spell.end_s = trace_file_quantity(file, COLUMN_END, REQUIRED);
    spell.up =
        file->columns[COLUMN_STATE] < 0 || read_state(file, trace_file_cell(file, COLUMN_STATE));
    add_spell(book, spells_of(book, trace_file_host(file, COLUMN_HOST)), spell);
}

/* Joins the up spells that touch or overlap. Returns the time up. */
static double trace_edges(struct traced_host *host, const GArray *spells, double from_s) {
    double up_s = 0, *edges_s = host->edges_s = g_new(double, 2 * spells->len + 1);
    for (guint i = 0; i < spells->len; i++) {
        struct spell spell = g_array_index(spells, struct spell, i);
        if (!spell.up || spell.end_s == spell.start_s)
            continue;
        if (host->edge_count == 0 || spell.start_s - from_s > edges_s[host->edge_count - 1]) {
            edges_s[host->edge_count++] = spell.start_s - from_s;
            edges_s[host->edge_count++] = spell.start_s - from_s;
        }
        double *end_s = &edges_s[host->edge_count - 1];
        up_s += fmax(spell.end_s - from_s - *end_s, 0);
        *end_s = fmax(*end_s, spell.end_s - from_s);
    }
    return up_s;
}

/* A trace that lists down spells says when each host was watched. One that does not is taken to
 * have watched all hosts throughout. */
static void build_hosts(struct availability_trace *trace, const struct spell_book *book,
                        bool lists_down) {
    double origin_s = lists_down || book->first_s > UNIX_TIME_MIN_S ? book->first_s : 0;
    double up_s = 0, watched_s = 0;
    trace->span_s = book->last_s - origin_s;
    trace->count = book->hosts->len;
    trace->hosts = g_new0(struct traced_host, trace->count);
    for (size_t i = 0; i < trace->count; i++) {
        GArray *spells = book->hosts->pdata[i];
        g_array_sort(spells, trace_compare_times);
        double from_s = lists_down ? INFINITY : origin_s, until_s = lists_down ? 0 : book->last_s;
        double covered_s = until_s - from_s;
        for (guint j = 0; j < spells->len; j++) {
            struct spell spell = g_array_index(spells, struct spell, j);
            trace->up_intervals += spell.up;
            if (!lists_down)
                continue;
            covered_s = (j ? covered_s : 0) + fmax(spell.end_s - fmax(spell.start_s, until_s), 0);
            from_s = fmin(from_s, spell.start_s);
            until_s = fmax(until_s, spell.end_s);
        }
        trace->hosts[i].start_s = from_s - origin_s;
        trace->hosts[i].period_s = until_s - from_s;
        up_s += trace_edges(&trace->hosts[i], spells, from_s);
        watched_s += covered_s;
    }
    trace->availability = up_s / watched_s;
}

static void *read_availability(struct trace_file *file) {
    struct availability_trace *trace = g_new0(struct availability_trace, 1);
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) hosts = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    struct spell_book book = {file, numbers, hosts, INFINITY, 0};
    bool fta = false;
    while (trace_file_next(file)) {
        if (file->rows == 1)
            fta = file->fields->len == 9;
        (file->table ? read_csv_spell : fta ? read_fta_row : read_avt_row)(&book);
    }
    trace->format = file->table ? "CSV" : fta ? "FTA" : "AVT";
    if (book.last_s <= book.first_s)
        trace_file_fail(file, "it has no interval; expected %s", trace_forms[TRACE_AVAILABILITY]);
    if (!file->failure)
        build_hosts(trace, &book, fta || (file->table && file->columns[COLUMN_STATE] >= 0));
    return trace;
}

void availability_trace_free(void *pointer) {
    struct availability_trace *trace = pointer;
    for (size_t i = 0; i < trace->count; i++)
        g_free(trace->hosts[i].edges_s);
    g_free(trace->hosts);
    g_free(trace);
}

void *availability_trace_load(const char *path, GError **error) {
    return trace_file_load(path, TRACE_AVAILABILITY, read_availability, availability_trace_free,
                           error);
}

json_t *availability_trace_inspect(struct trace_file *file) {
    struct availability_trace *trace = read_availability(file);
    json_int_t never_up = 0;
    for (size_t i = 0; i < trace->count; i++)
        never_up += trace->hosts[i].edge_count == 0;
    json_t *facts = json_pack("{sssssIsfsIsIsf}", "kind", "availability", "format", trace->format,
                              "hosts", (json_int_t)trace->count, "availability",
                              trace->availability, "hosts_never_up", never_up, "up_intervals",
                              (json_int_t)trace->up_intervals, "span_s", trace->span_s);
    availability_trace_free(trace);
    return facts;
}
