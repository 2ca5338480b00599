/* Starts a run's first process. */
#pragma once

#include "run/sandbox/protocol.h"

struct command {
    char **argv, **environment;
    int descriptors[3]; /* Its standard input, output and error. */
    const struct limits *limits;
    bool confined, normal_priority;
};

/* Reads the strings of `order` from the file `strings`. Free with command_clear either way. */
bool command_read(struct command *command, const struct order *order, int strings);
void command_clear(struct command *command);

/* Returns its pid, or -1 after telling `report` why. As in a shell, a file that is there but cannot
 * be executed exits with 126. */
pid_t command_start(const struct command *command, struct report *report);
