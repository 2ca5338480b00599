#include "emulator/traces/availability_trace.h"

#include <math.h>

/* A first time above this, about three years, is taken as Unix time, and the trace starts there and
 * not at 0. */
#define UNIX_TIME_MIN_S 1e8

struct interval {
    double start_s, end_s;
    bool up;
};

struct interval_reader {
    struct trace_file *file;
    GHashTable *numbers;
    GPtrArray *hosts; /* A GArray of intervals for each. */
    double first_s, last_s;
};

static GArray *intervals_of(struct interval_reader *reader, const char *host) {
    guint number = trace_number_of(reader->numbers, host);
    if (number == reader->hosts->len)
        g_ptr_array_add(reader->hosts, g_array_new(false, false, sizeof(struct interval)));
    return reader->hosts->pdata[number];
}

static void add_interval(struct interval_reader *reader, GArray *intervals,
                         struct interval interval) {
    if (interval.start_s < 0 || interval.end_s < interval.start_s)
        trace_file_fail(reader->file, "the interval from %.15g to %.15g %s", interval.start_s,
                        interval.end_s,
                        interval.start_s < 0 ? "starts before 0" : "runs backwards");
    reader->first_s = fmin(reader->first_s, interval.start_s);
    reader->last_s = fmax(reader->last_s, interval.end_s);
    g_array_append_val(intervals, interval);
}

static bool read_state(struct trace_file *file, const char *text) {
    static const char *const states[] = {"0", "1", "down", "up", "false", "true"};
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++)
        if (g_ascii_strcasecmp(text, states[i]) == 0)
            return i % 2 == 1;
    trace_file_fail(file, "the state is '%.40s'; write 1 or up, 0 or down", text);
    return false;
}

static void read_fta_row(struct interval_reader *reader) {
    enum { NODE = 2, PLATFORM = 3, TYPE = 5, START = 6, STOP = 7 };
    struct trace_file *file = reader->file;
    struct interval interval = {.start_s = trace_file_number(file, START, "the start time")};
    interval.end_s = trace_file_number(file, STOP, "the stop time");
    if (file->failure)
        return;
    char **fields = (char **)file->fields->pdata;
    interval.up = read_state(file, fields[TYPE]);
    g_autofree char *host = g_strconcat(fields[PLATFORM], " ", fields[NODE], NULL);
    add_interval(reader, intervals_of(reader, host), interval);
}

static void read_avt_row(struct interval_reader *reader) {
    struct trace_file *file = reader->file;
    double announced = trace_file_number(file, 1, "the number of intervals");
    if (2 + 2 * announced != file->fields->len || announced != floor(announced))
        trace_file_fail(file, "%.15g intervals are announced but %u times follow; expected %s",
                        announced, file->fields->len - 2, trace_forms[TRACE_AVAILABILITY]);
    GArray *intervals = intervals_of(reader, file->fields->pdata[0]);
    for (size_t i = 2; i < file->fields->len && !file->failure; i += 2) {
        double start_s = trace_file_number(file, i, "a start time");
        add_interval(
            reader, intervals,
            (struct interval){start_s, trace_file_number(file, i + 1, "an end time"), true});
    }
}

static void read_csv_row(struct interval_reader *reader) {
    struct trace_file *file = reader->file;
    struct interval interval = {.start_s = trace_file_quantity(file, COLUMN_START, NAN)};
    interval.end_s = trace_file_quantity(file, COLUMN_END, NAN);
    interval.up =
        file->columns[COLUMN_STATE] < 0 || read_state(file, trace_file_cell(file, COLUMN_STATE));
    add_interval(reader, intervals_of(reader, trace_file_host(file, COLUMN_HOST)), interval);
}

/* Joins the up intervals that touch or overlap. Returns the total time up. */
static double trace_edges(struct traced_host *host, const GArray *intervals, double from_s) {
    double up_s = 0, *edges_s = host->edges_s = g_new(double, 2 * intervals->len + 1);
    for (guint i = 0; i < intervals->len; i++) {
        struct interval interval = g_array_index(intervals, struct interval, i);
        if (!interval.up || interval.end_s == interval.start_s)
            continue;
        if (host->edge_count == 0 || interval.start_s - from_s > edges_s[host->edge_count - 1]) {
            edges_s[host->edge_count++] = interval.start_s - from_s;
            edges_s[host->edge_count++] = interval.start_s - from_s;
        }
        double *end_s = &edges_s[host->edge_count - 1];
        up_s += fmax(interval.end_s - from_s - *end_s, 0);
        *end_s = fmax(*end_s, interval.end_s - from_s);
    }
    return up_s;
}

/* If a trace lists down intervals too, each host was observed from its first interval to its last.
 * Otherwise all hosts are taken as observed for the whole trace. */
static void build_hosts(struct availability_trace *trace, const struct interval_reader *reader,
                        bool lists_down) {
    double origin_s = lists_down || reader->first_s > UNIX_TIME_MIN_S ? reader->first_s : 0;
    double up_s = 0, observed_s = 0;
    trace->span_s = reader->last_s - origin_s;
    trace->count = reader->hosts->len;
    trace->hosts = g_new0(struct traced_host, trace->count);
    for (size_t i = 0; i < trace->count; i++) {
        GArray *intervals = reader->hosts->pdata[i];
        g_array_sort(intervals, trace_compare_times);
        double from_s = lists_down ? INFINITY : origin_s, until_s = lists_down ? 0 : reader->last_s;
        double covered_s = until_s - from_s;
        for (guint j = 0; j < intervals->len; j++) {
            struct interval interval = g_array_index(intervals, struct interval, j);
            trace->up_intervals += interval.up;
            if (!lists_down)
                continue;
            covered_s =
                (j ? covered_s : 0) + fmax(interval.end_s - fmax(interval.start_s, until_s), 0);
            from_s = fmin(from_s, interval.start_s);
            until_s = fmax(until_s, interval.end_s);
        }
        trace->hosts[i].start_s = from_s - origin_s;
        trace->hosts[i].period_s = until_s - from_s;
        up_s += trace_edges(&trace->hosts[i], intervals, from_s);
        observed_s += covered_s;
    }
    trace->availability = up_s / observed_s;
}

static void *read_availability(struct trace_file *file) {
    struct availability_trace *trace = g_new0(struct availability_trace, 1);
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) hosts = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    struct interval_reader reader = {file, numbers, hosts, INFINITY, 0};
    bool fta = false;
    while (trace_file_next(file)) {
        if (file->rows == 1)
            fta = file->fields->len == 9;
        (file->table ? read_csv_row : fta ? read_fta_row : read_avt_row)(&reader);
    }
    trace->format = file->table ? "CSV" : fta ? "FTA" : "AVT";
    if (reader.last_s <= reader.first_s)
        trace_file_fail(file, "it has no interval; expected %s", trace_forms[TRACE_AVAILABILITY]);
    if (!file->failure)
        build_hosts(trace, &reader, fta || (file->table && file->columns[COLUMN_STATE] >= 0));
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
