/* The command line of `souk up`, which is that of souk-peer. Every setting is also a flag. */
#pragma once

#include "home/config.h"

struct up_options {
    char *home; /* Absolute. */
    gboolean foreground, json, version;
    char *offline; /* A question for api_print_offline, in place of starting. */
    json_t *overrides;
};

/* Prints the help and exits if that is asked for. Clear `options` even after a failure. */
bool options_parse(struct up_options *options, char **arguments, GError **error);
void options_clear(struct up_options *options);
