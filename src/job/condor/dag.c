#include "job/condor/dag.h"

#include "job/condor/macros.h"
#include "market/task_graph.h"
#include "util/text.h"

#include <string.h>

#define BLANKS " \t"
#define ALL_NODES "ALL_NODES"

struct dag {
    struct refusals *refusals;
    GStringChunk *texts;
    GPtrArray *nodes;
    GHashTable *named;      /* From a name to its node, which may be named before its JOB. */
    GHashTable *categories; /* From a name to its category. */
    struct dag_settings all_nodes;
    size_t edge_count;
    unsigned line;    /* Where the statement that is being read starts. */
    const char *rest; /* What is left of it. */
};

/* Words */

static bool at_end(struct dag *dag) {
    dag->rest += strspn(dag->rest, BLANKS);
    return !*dag->rest;
}

static const char *take_quoted(struct dag *dag, GError **error) {
    g_autoptr(GString) word = g_string_new(NULL);
    const char *start = dag->rest, *next = start + 1;
    for (; *next && *next != *start; next++) {
        if (*next == '\\' && (!next[1] || !strchr("\\\"'", *++next))) {
            input_fail(error, "DAGMan drops the backslash in %.60s; write \\\\ for one", start);
            return NULL;
        }
        g_string_append_c(word, *next);
    }
    if (!*next || (next[1] && !strchr(BLANKS, next[1]))) {
        input_fail(error, "the quotes of %.60s do not pair up; inside them, write a quote as \\%c",
                   start, *start);
        return NULL;
    }
    dag->rest = next + 1;
    return g_string_chunk_insert(dag->texts, word->str);
}

static const char *take_until(struct dag *dag, const char *ends) {
    size_t length = strcspn(dag->rest, ends);
    dag->rest += length;
    return g_string_chunk_insert_len(dag->texts, dag->rest - length, (gssize)length);
}

/* `what` names the word, for the error that it is missing. */
static const char *take_word(struct dag *dag, const char *what, GError **error) {
    if (at_end(dag))
        input_fail(error, "%s is missing", what);
    else if (*dag->rest == '#')
        input_fail(error, "a comment needs a line of its own");
    else
        return strchr("\"'", *dag->rest) ? take_quoted(dag, error) : take_until(dag, BLANKS);
    return NULL;
}

static bool starts_with_word(const char *text, const char *word) {
    size_t length = strlen(word);
    return g_ascii_strncasecmp(text, word, length) == 0 &&
           (!text[length] || g_ascii_isspace(text[length]));
}

static bool take_keyword(struct dag *dag, const char *keyword) {
    bool found = !at_end(dag) && starts_with_word(dag->rest, keyword);
    dag->rest += found ? strlen(keyword) : 0;
    return found;
}

static bool take_number(struct dag *dag, int64_t least, int64_t most, gint64 *number,
                        GError **error) {
    const char *word = take_word(dag, "the number", error);
    return word && (g_ascii_string_to_signed(word, 10, least, most, number, NULL) ||
                    input_fail(error, "'%.60s' is not a whole number from %lld to %lld", word,
                               (long long)least, (long long)most));
}

/* Until its JOB command is read, a node's line is the first that names it. */
static struct dag_node *take_node(struct dag *dag, GError **error) {
    const char *name = take_word(dag, "a node's name", error);
    if (!name)
        return NULL;
    if (value_is_among(name, " PARENT CHILD " ALL_NODES " ")) {
        input_fail(error, "'%s' cannot be a node's name", name);
        return NULL;
    }
    struct dag_node *node = g_hash_table_lookup(dag->named, name);
    if (!node) {
        node = g_new(struct dag_node, 1);
        *node = (struct dag_node){.name = name, .line = dag->line, .parents = g_ptr_array_new()};
        g_hash_table_insert(dag->named, (char *)name, node);
    }
    return node;
}

static struct dag_settings *take_settings(struct dag *dag, GError **error) {
    if (take_keyword(dag, ALL_NODES))
        return &dag->all_nodes;
    struct dag_node *node = take_node(dag, error);
    return node ? &node->own : NULL;
}

static struct dag_category *take_category(struct dag *dag, GError **error) {
    const char *name = take_word(dag, "the category", error);
    struct dag_category *category = name ? g_hash_table_lookup(dag->categories, name) : NULL;
    if (name && !category) {
        category = g_new0(struct dag_category, 1);
        category->name = name;
        g_hash_table_insert(dag->categories, (char *)name, category);
    }
    return category;
}

/* Commands */

static bool read_job(struct dag *dag, GError **error) {
    struct dag_node *node = take_node(dag, error);
    if (!node)
        return false;
    if (node->file)
        return input_fail(error, "line %u has a node %.60s already", node->line, node->name);
    node->line = dag->line;
    node->file = node->dir = "";
    g_ptr_array_add(dag->nodes, node);
    if (!at_end(dag) && (*dag->rest == '{' || g_str_has_prefix(dag->rest, "@=")))
        return input_fail(error, "an inline submit description is not supported; put it in a file");
    const char *file = take_word(dag, "the submit file", error);
    if (!file || (take_keyword(dag, "DIR") && !(node->dir = take_word(dag, "the folder", error))))
        return false;
    node->file = file;
    if (take_keyword(dag, "NOOP"))
        return input_fail(error, "NOOP is not supported; have the node run /bin/true");
    return !take_keyword(dag, "DONE") ||
           input_fail(error, "DONE is not supported; remove the node, or use --reuse");
}

static bool read_parent(struct dag *dag, GError **error) {
    g_autoptr(GPtrArray) parents = g_ptr_array_new();
    do {
        struct dag_node *parent = take_node(dag, error);
        if (!parent)
            return false;
        g_ptr_array_add(parents, parent);
        if (at_end(dag))
            return input_fail(error, "CHILD is missing");
    } while (!take_keyword(dag, "CHILD"));
    do {
        struct dag_node *child = take_node(dag, error);
        if (!child)
            return false;
        if ((dag->edge_count += parents->len) > DAG_EDGES_MAX)
            return input_fail(error,
                              "there are over %d pairs of a parent and a child; put a node that "
                              "runs /bin/true between many parents and many children",
                              DAG_EDGES_MAX);
        g_ptr_array_extend(child->parents, parents, NULL, NULL);
    } while (!at_end(dag));
    return true;
}

static bool take_variable(struct dag *dag, struct submit_variable *variable, GError **error) {
    const char *name = variable->name = take_until(dag, "=" BLANKS), *plain = name + (*name == '+');
    if (*name == '#')
        return input_fail(error, "a comment needs a line of its own");
    if (at_end(dag) || *dag->rest != '=' || !*plain || plain[strspn(plain, MACRO_NAME_CHARACTERS)])
        return input_fail(error, "'%.60s' does not start a NAME=\"VALUE\"", name);
    if (g_ascii_strncasecmp(name, "queue", strlen("queue")) == 0)
        return input_fail(error, "a name such as %.60s cannot start with queue", name);
    dag->rest++;
    return (variable->value = take_word(dag, "a value", error)) != NULL;
}

static bool read_vars(struct dag *dag, GError **error) {
    struct dag_settings *settings = take_settings(dag, error);
    if (!settings)
        return false;
    struct submit_variable variable = {.appended = !take_keyword(dag, "PREPEND") &&
                                                   take_keyword(dag, "APPEND"),
                                       .line = dag->line};
    if (at_end(dag))
        return input_fail(error, "NAME=\"VALUE\" is missing");
    if (!settings->variables)
        settings->variables = g_array_new(false, false, sizeof variable);
    while (!at_end(dag)) {
        if (!take_variable(dag, &variable, error))
            return false;
        g_array_append_val(settings->variables, variable);
    }
    return true;
}

static bool read_retry(struct dag *dag, GError **error) {
    struct dag_settings *settings = take_settings(dag, error);
    gint64 retries;
    if (!settings || !take_number(dag, 0, RETRIES_MAX, &retries, error))
        return false;
    settings->retries = (unsigned)retries;
    settings->retries_line = dag->line;
    return !take_keyword(dag, "UNLESS-EXIT") ||
           input_fail(error, "UNLESS-EXIT is not supported; souk retries after any exit status");
}

static bool read_priority(struct dag *dag, GError **error) {
    struct dag_settings *settings = take_settings(dag, error);
    gint64 priority;
    if (!settings || !take_number(dag, -PRIORITY_MAX, PRIORITY_MAX, &priority, error))
        return false;
    settings->priority = (int32_t)priority;
    settings->priority_line = dag->line;
    return true;
}

static bool read_category(struct dag *dag, GError **error) {
    struct dag_settings *settings = take_settings(dag, error);
    if (!settings)
        return false;
    settings->category_line = dag->line;
    return (settings->category = take_category(dag, error)) != NULL;
}

static bool read_max_jobs(struct dag *dag, GError **error) {
    struct dag_category *category = take_category(dag, error);
    gint64 most;
    if (!category || !take_number(dag, 1, INT32_MAX, &most, error))
        return false;
    category->max_jobs = (unsigned)MIN(most, JOB_TASKS_MAX);
    category->line = dag->line;
    return true;
}

#define SEE_STATUS "remove it, and use `souk status`"

static const struct dag_command {
    const char *name;
    bool (*read)(struct dag *dag, GError **error);
    const char *advice; /* For a command that cannot be read. */
} commands[] = {
    {"JOB", read_job, NULL},
    {"PARENT", read_parent, NULL},
    {"VARS", read_vars, NULL},
    {"RETRY", read_retry, NULL},
    {"PRIORITY", read_priority, NULL},
    {"CATEGORY", read_category, NULL},
    {"MAXJOBS", read_max_jobs, NULL},
    {"SCRIPT", NULL, "nothing runs on this machine, so make the script a node of its own"},
    {"PRE_SKIP", NULL, "use --reuse to skip work that is done"},
    {"DONE", NULL, "remove the node, or use --reuse"},
    {"SAVE_POINT_FILE", NULL, "remove it, and use --reuse"},
    {"SPLICE", NULL, "write its nodes out in this file"},
    {"INCLUDE", NULL, "write its lines out in this file"},
    {"SUBDAG", NULL, "write its nodes out in this file, or submit it with --after"},
    {"CONNECT", NULL, "use PARENT and CHILD"},
    {"PIN_IN", NULL, "use PARENT and CHILD"},
    {"PIN_OUT", NULL, "use PARENT and CHILD"},
    {"SUBMIT-DESCRIPTION", NULL, "put the description in a file"},
    {"FINAL", NULL, "run that command after `souk wait`"},
    {"SERVICE", NULL, "submit it as a job of its own"},
    {"PROVISIONER", NULL, "start the sellers first"},
    {"ABORT-DAG-ON", NULL, "a failure stops only the nodes that depend on it"},
    {"REJECT", NULL, "it marks a file that must not be run"},
    {"ENV", NULL, "use environment in the submit files"},
    {"CONFIG", NULL, "souk has none of DAGMan's settings, so remove it"},
    {"SET_JOB_ATTR", NULL, "there is no DAGMan job, so remove it"},
    {"DOT", NULL, "remove it, and use `souk submit --graphviz`"},
    {"NODE_STATUS_FILE", NULL, SEE_STATUS},
    {"JOBSTATE_LOG", NULL, SEE_STATUS},
};

static const struct dag_command *command_of(const char *statement) {
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (starts_with_word(statement, commands[i].name))
            return &commands[i];
    return NULL;
}

static void refuse_unknown(struct dag *dag) {
    struct suggestion meant = {.typed = take_until(dag, BLANKS)};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        suggestion_offer(&meant, commands[i].name);
    refusals_add(dag->refusals, dag->line, meant.typed, "this is not a command of DAG files%s%s%s",
                 meant.best ? "; did you mean " : "", meant.best ? meant.best : "",
                 meant.best ? "?" : "");
}

static void read_statement(struct dag *dag, const char *statement) {
    const struct dag_command *command = command_of(statement);
    dag->rest = statement + (command ? strlen(command->name) : 0);
    g_autoptr(GError) error = NULL;
    if (!command)
        refuse_unknown(dag);
    else if (!command->read)
        input_fail(&error, "this is not supported; %s", command->advice);
    else if (command->read(dag, &error) && !at_end(dag) && take_word(dag, "", &error))
        input_fail(&error, "this line has more words than the command takes");
    if (error)
        refusals_add(dag->refusals, dag->line, command->name, "%s", error->message);
}

/* Lines */

/* The line that ends the inline submit description that `statement` opens. NULL if it opens none.
 * Free with g_free. */
static char *description_end(const char *statement) {
    if (g_str_has_suffix(statement, "{"))
        return g_strdup("}");
    const char *mark = strstr(statement, " @=");
    return mark && !strpbrk(mark, "\"'") ? g_strconcat("@", mark + strlen(" @="), NULL) : NULL;
}

static void read_statements(struct dag *dag, char *rest) {
    g_autoptr(GString) statement = g_string_new(NULL);
    unsigned lines_read = 0;
    for (const char *line; (line = text_take_filled_line(&rest, &lines_read));) {
        dag->line = lines_read;
        g_string_assign(statement, line);
        /* Unlike in a submit file, a final backslash leaves a blank in its place. */
        while (statement->str[statement->len - 1] == '\\') {
            statement->str[statement->len - 1] = ' ';
            line = text_take_filled_line(&rest, &lines_read);
            g_string_append(statement, line ? line : "");
        }
        if (!refusals_check_spaces(dag->refusals, dag->line, statement->str))
            continue;
        read_statement(dag, statement->str);
        /* The description is refused as a whole, so its lines need no refusals of their own. */
        g_autofree char *end = refusals_any(dag->refusals) ? description_end(statement->str) : NULL;
        while (end && (line = text_take_filled_line(&rest, &lines_read)) && strcmp(line, end) != 0)
            ;
    }
}

bool dag_is_likely(const char *text) {
    if (g_str_has_prefix(text, "#!"))
        return false;
    while (*(text += strspn(text, BLANKS "\r\n")) == '#')
        text += strcspn(text, "\r\n");
    const struct dag_command *command = command_of(text);
    if (!command)
        return false;
    text += strlen(command->name);
    /* In a submit file, the same word could be a macro's name, or start `include : FILE`. */
    return !strchr("=:", text[strspn(text, BLANKS)]);
}

static void free_node(void *entry) {
    struct dag_node *node = entry;
    g_ptr_array_unref(node->parents);
    g_clear_pointer(&node->own.variables, g_array_unref);
    g_free(node);
}

static void check_nodes(const struct dag *dag) {
    if (dag->nodes->len == 0)
        refusals_add(dag->refusals, 0, NULL, "it has no JOB line, so there is nothing to run");
    if (dag->nodes->len > GRAPH_STEPS_MAX)
        refusals_add(dag->refusals, 0, NULL,
                     "it has %u nodes, and the most is %d; let one node queue many tasks",
                     dag->nodes->len, GRAPH_STEPS_MAX);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, dag->named);
    for (void *entry; g_hash_table_iter_next(&iterator, NULL, &entry);) {
        const struct dag_node *node = entry;
        if (!node->file)
            refusals_add(dag->refusals, node->line, NULL, "no JOB line has the node %.60s",
                         node->name);
    }
}

struct dag *dag_parse(const char *text, struct refusals *refusals) {
    struct dag *dag = g_new(struct dag, 1);
    *dag = (struct dag){
        .refusals = refusals,
        .texts = g_string_chunk_new(1 << 14),
        .nodes = g_ptr_array_new(),
        .named = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_node),
        .categories = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
    };
    g_autofree char *lines = g_strdup(text);
    read_statements(dag, lines);
    /* A refused command, such as SPLICE, may be what defines a missing node. */
    if (!refusals_any(refusals))
        check_nodes(dag);
    return dag;
}

void dag_free(struct dag *dag) {
    g_clear_pointer(&dag->all_nodes.variables, g_array_unref);
    g_hash_table_unref(dag->categories);
    g_hash_table_unref(dag->named);
    g_ptr_array_unref(dag->nodes);
    g_string_chunk_free(dag->texts);
    g_free(dag);
}

const GPtrArray *dag_nodes(const struct dag *dag) {
    return dag->nodes;
}

const struct dag_settings *dag_all_nodes(const struct dag *dag) {
    return &dag->all_nodes;
}
