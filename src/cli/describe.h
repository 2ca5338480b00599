/* From a command line of `run` or `submit` to the JSON of a job. The peer checks its values. */
#pragma once

#include "cli/command.h"

/* The options of `run` and `submit` that become keys of the job. */
extern const struct flag job_flags[];

bool is_dry_run(const struct invocation *invocation);

struct description {
    json_t *job;
    char *spool; /* A file in the home that stands for --stdin, or NULL. */
};

/* Call description_clear whatever this returns. */
bool description_read(struct invocation *invocation, struct description *description);
/* Once the peer has answered, it has its own copy of the spool. */
void description_clear(struct description *description);

/* A path as the peer, which has another working folder, needs it. "" is this process's folder. */
json_t *path_json(const char *path);
