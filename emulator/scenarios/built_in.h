/* The text of the scenarios in this folder, so that an installed program needs no files. */
#pragma once

struct built_in_scenario {
    const char *name, *text;
};

/* Ends with a NULL name. */
extern const struct built_in_scenario built_in_scenarios[];
