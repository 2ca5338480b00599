/* libFuzzer's entry points. $FUZZ_TARGET names the target; without it, the names are listed. */
#include "tests/fuzz/targets.h"

#include <stdio.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *chosen;

static void look_through(const struct fuzz_target *targets, const char *name) {
    for (const struct fuzz_target *target = targets; target->name != NULL; target++) {
        if (name == NULL)
            puts(target->name);
        else if (g_str_equal(name, target->name))
            chosen = target;
    }
}

/* The last argument is the corpus folder, which gets the sample. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    const char *name = g_getenv("FUZZ_TARGET");
    look_through(peer_targets, name);
    look_through(user_targets, name);
    if (chosen == NULL)
        exit(name == NULL ? EXIT_SUCCESS : EXIT_FAILURE);
    g_autoptr(GBytes) sample = fuzz_sample(chosen);
    g_autofree char *path = g_build_filename((*argv)[*argc - 1], "sample", NULL);
    g_file_set_contents(path, g_bytes_get_data(sample, NULL), (gssize)g_bytes_get_size(sample),
                        NULL);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    chosen->run((struct bytes){data, size});
    return 0;
}
