/* What src/files asks of the daemon: links for its frames, the core's word on who may read what,
 * its swarm, and a place for the heads of packages. */
#pragma once

#include "daemon/loop.h"
#include "files/files.h"
#include "net/links.h"
#include "store/journal.h"

/* The context of `file_access_driver`. All is borrowed. */
struct file_access {
    struct loop *loop;
    struct journal *journal;
    struct links *links;
    const struct public_key *self;
};

extern const struct files_host file_access_driver;
