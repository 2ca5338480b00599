/* The indexes that order a workflow, against the slow and plain way, on seeded random cases. */
#include "job/path.h"
#include "job/workflow/ancestors.h"
#include "job/workflow/path_index.h"

#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { NO_RELATION = -1 };

#define PICK(random, list) (list)[g_rand_int_range(random, 0, G_N_ELEMENTS(list))]

static char *random_path(GRand *random, bool may_be_glob) {
    static const char *const starts[] = {"a", "b", "ab", ".a"}, *const rests[] = {"a", "b", "."};
    static const char *const wild[] = {"*", "?", "[ab]"};
    GString *path = g_string_new(NULL);
    for (int depth = g_rand_int_range(random, 1, 4); depth > 0; depth--) {
        for (int i = 0, count = g_rand_int_range(random, 1, 4); i < count; i++)
            g_string_append(path, may_be_glob && g_rand_int_range(random, 0, 4) == 0
                                      ? PICK(random, wild)
                                  : i == 0 ? PICK(random, starts)
                                           : PICK(random, rests));
        g_string_append(path, depth > 1 ? "/" : "");
    }
    return g_string_free(path, false);
}

/* Tries the path, and each folder above it. */
static bool naive_covers(const char *pattern, const char *path, bool as_glob) {
    g_autofree char *above = g_strdup(path);
    for (char *end = above + strlen(above); end; end = strrchr(above, '/')) {
        *end = '\0';
        if (strcmp(pattern, above) == 0 ||
            (as_glob && fnmatch(pattern, above, FNM_PATHNAME | FNM_PERIOD) == 0))
            return true;
    }
    return false;
}

/* A path that the pattern is likely to match. */
static char *random_instance(GRand *random, const char *pattern) {
    static const char *const runs[] = {"", "a", "b", "ab", "a.", "bb"};
    GString *path = g_string_new(NULL);
    for (; *pattern; pattern += *pattern == '[' ? strlen("[ab]") : 1)
        if (*pattern == '*')
            g_string_append(path, PICK(random, runs));
        else
            g_string_append_c(path,
                              strchr("?[", *pattern) ? "ab"[g_rand_boolean(random)] : *pattern);
    return g_string_free(path, false);
}

static bool share_a_file(GRand *random, const char *a, const char *b) {
    for (int i = 0; i < 4; i++) {
        g_autofree char *file = random_instance(random, i % 2 ? a : b);
        if (naive_covers(a, file, true) && naive_covers(b, file, true))
            return true;
    }
    return false;
}

static int relation_in(const GArray *matches, uint32_t path) {
    int relation = NO_RELATION;
    for (guint i = 0; i < matches->len; i++) {
        if (g_array_index(matches, struct path_match, i).path != path)
            continue;
        assert_int_equal(relation, NO_RELATION);
        relation = (int)g_array_index(matches, struct path_match, i).relation;
    }
    return relation;
}

/* Between two globs, the index may see an overlap that is not there, but it never misses one. */
static int check_relation(GRand *random, const char *input, const char *text, int found) {
    int wanted = naive_covers(text, input, false)    ? PATH_HOLDS_INPUT
                 : naive_covers(input, text, true)   ? PATH_IN_INPUT
                 : share_a_file(random, input, text) ? PATH_MAY_OVERLAP
                                                     : NO_RELATION;
    bool exact = !path_is_glob(text) && path_depth(text) >= path_depth(input);
    exact |= !path_is_glob(input) && path_depth(input) >= path_depth(text);
    if (found != wanted && (exact || wanted != NO_RELATION || found != PATH_MAY_OVERLAP))
        fail_msg("input %s and path %s: got %d, want %d", input, text, found, wanted);
    return wanted;
}

static void the_index_finds_what_trying_every_path_does(void **state) {
    (void)state;
    unsigned seen[PATH_MAY_OVERLAP + 2] = {0};
    for (guint32 seed = 0; seed < 4; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GArray) matches = g_array_new(false, false, sizeof(struct path_match));
        struct path_index *index = path_index_new();
        for (int i = 0; i < 200; i++) {
            g_autofree char *text = random_path(random, g_rand_boolean(random));
            assert_string_equal(path_index_text(index, path_index_add(index, text)), text);
        }
        for (int i = 0; i < 200; i++) {
            g_autofree char *input = random_path(random, g_rand_boolean(random));
            assert_true(path_index_find(index, input, matches));
            for (uint32_t path = 0; path < path_index_count(index); path++)
                seen[1 + check_relation(random, input, path_index_text(index, path),
                                        relation_in(matches, path))]++;
        }
        path_index_free(index);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(seen); i++)
        assert_true(seen[i] > 100);
}

enum { STEPS = 64 };

/* Steps are shuffled, so that parents are listed both before and after their children. */
static GPtrArray *random_parents(GRand *random, uint64_t above[STEPS]) {
    GPtrArray *parents = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    uint32_t order[STEPS] = {0};
    for (uint32_t i = 0; i < STEPS; i++) {
        uint32_t other = (uint32_t)g_rand_int_range(random, 0, (int)i + 1);
        order[i] = order[other];
        order[other] = i;
        g_ptr_array_add(parents, g_array_new(false, false, sizeof(uint32_t)));
    }
    for (uint32_t i = 1; i < STEPS; i++) {
        for (int count = g_rand_int_range(random, 0, 4); count > 0; count--) {
            uint32_t parent = order[g_rand_int_range(random, 0, (int)i)];
            g_array_append_val(parents->pdata[order[i]], parent);
            above[order[i]] |= above[parent] | UINT64_C(1) << parent;
        }
    }
    return parents;
}

static void spans_hold_exactly_the_ancestors(void **state) {
    (void)state;
    for (guint32 seed = 0; seed < 100; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        uint64_t above[STEPS] = {0}, listed = 0;
        g_autoptr(GPtrArray) parents = random_parents(random, above);
        g_autofree uint32_t *order = steps_in_order(parents, NULL);
        for (uint64_t i = 0, done = 0; i < STEPS; done |= UINT64_C(1) << order[i++])
            assert_int_equal(above[order[i]] & ~done, 0);
        struct ancestors *ancestors = ancestors_new(parents, seed % 2 ? ANCESTOR_RANGES_MAX : 0);
        uint32_t ranks[STEPS], count = 0;
        for (uint32_t rank = 0; rank < STEPS; rank++) {
            if (g_rand_boolean(random))
                continue;
            ranks[count++] = rank;
            listed |= UINT64_C(1) << ancestors_step_at(ancestors, rank);
        }
        for (uint32_t step = 0; step < STEPS; step++) {
            uint64_t found = 0;
            for (struct span span = {.first = count};
                 (span = ancestors_last_span(ancestors, step, ranks, span.first)).end > 0;)
                for (uint32_t i = span.first; i < span.end; i++)
                    found |= UINT64_C(1) << ancestors_step_at(ancestors, ranks[i]);
            assert_int_equal(found, above[step] & listed);
        }
        ancestors_free(ancestors);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_finds_what_trying_every_path_does),
        cmocka_unit_test(spans_hold_exactly_the_ancestors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
