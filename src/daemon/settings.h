/* Hands a peer's settings to its parts, at the start and at each host_reload. */
#pragma once

#include "daemon/internal.h"
#include "daemon/offering.h"

/* Borrows from `config`. */
struct files_settings settings_for_files(const struct config *config);
/* Gives `host->config` to the core and the log. */
void settings_follow(struct host *host);
/* As offering_new, but nothing is sold before a trial run has shown that the sandbox, or Slurm,
 * works. */
struct offering *settings_offering(struct host *host, const struct config *config, GError **error);
