/* Passing tasks' stdout and stderr on to this process's own. */
#pragma once

#include "cli/watch.h"

enum relay_mode {
    RELAY_ENDED,    /* Only tasks that have ended. */
    RELAY_AWAITED,  /* Every task, when it ends; a terminal follows one of its seats until then. */
    RELAY_FOLLOWED, /* The same, but a pipe or a file follows too. */
};

struct output_relay {
    struct watch *watch;
    enum relay_mode mode;
    bool only_failed; /* Goes with RELAY_ENDED. */
    bool json;        /* Prints the items of a JSON array, each a task with its whole streams. */
    struct sink sinks[2];
    long long run;     /* The seat whose output the sinks have had so far, or 0. */
    long long settled; /* Tasks passed on that succeeded or failed. */
    size_t items;      /* Printed as JSON. */
    json_t *failed;    /* The first task that did not succeed, or NULL. */
};

struct output_relay relay_of(struct watch *watch, enum relay_mode mode);
void relay_clear(struct output_relay *relay);

/* Every task, in order. */
bool relay_job(struct output_relay *relay);
bool relay_task(struct output_relay *relay, const char *number);

/* Passes on the note of a task that succeeded, if it has one. */
void relay_note(const json_t *task);
