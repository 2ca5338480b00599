/* A temporary folder for each test, which also stands in for /etc/souk. */
#pragma once

#include "home/home.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_make, scratch_remove)

static inline int scratch_make(void **state) {
    *state = g_dir_make_tmp("souk-XXXXXX", NULL);
    g_autofree char *system = g_build_filename(*state, "etc", NULL);
    return g_setenv("SOUK_CONFIG_DIR", system, true) ? g_mkdir_with_parents(system, 0700) : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static inline int scratch_remove(void **state) {
    g_autofree char *folder = *state;
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Also clears the error. */
static inline void assert_error_says(GError **error, const char *words) {
    if (!*error || !strstr((*error)->message, words))
        fail_msg("wanted an error with '%s', got '%s'", words, *error ? (*error)->message : "none");
    g_clear_error(error);
}
