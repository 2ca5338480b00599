/* What a seller and a node of its cluster tell each other about one run, as files in
 * home/slurm/NAME, where NAME is that of the run's folder. Everything here blocks. */
#pragma once

#include "market/call.h"
#include "run/sandbox/protocol.h"
#include "run/sandbox/view.h"

#define DOCKETS "slurm"

#define DOCKET_BRIEF "brief"     /* The seller's, written before Slurm hears of the job. */
#define DOCKET_STARTED "started" /* The node's, and empty. */
#define DOCKET_REPORT "report"   /* The node's, written once the run's processes are gone. */
#define DOCKET_LOG "log"         /* Slurm's. */

/* All that the node needs to do the run, and a restarted seller to take it up again. */
struct brief {
    struct call call; /* Only its id, and its terms without their requirements. */
    uint32_t run, task;
    struct order order;
    struct sandbox_settings settings;
    const char *image; /* A folder, or NULL. */
    char **required, **argv, **env;
    GVariant *gathering; /* From task_files_memo. */
    GPtrArray *storage;  /* What the pointers of a brief that was read lead to. */
};

/* Free with g_free. `part` may be NULL. */
char *docket_path(const char *home, const char *name, const char *part);
bool docket_has(const char *home, const char *name, const char *part);
void docket_remove(const char *home, const char *name);

GBytes *brief_encode(const struct brief *brief);
void brief_clear(struct brief *brief); /* For one that was read, even in vain. */

/* A file appears whole or not at all. Only a build with the same structures can read it. */
bool docket_put_brief(const char *home, const char *name, GBytes *encoded, GError **error);
bool docket_get_brief(const char *home, const char *name, struct brief *brief, GError **error);
bool docket_put_report(const char *home, const char *name, const struct report *report,
                       GError **error);
bool docket_get_report(const char *home, const char *name, struct report *report);
