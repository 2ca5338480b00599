/* The core's driver. It hands each of the core's effects to the part that carries it out. */
#pragma once

#include "daemon/revoking.h"
#include "daemon/selling.h"
#include "daemon/submissions.h"
#include "net/network.h"
#include "net/questions.h"
#include "store/clearing.h"

/* The driver's context. The parts are borrowed. */
struct core_effects {
    struct identity identity; /* First, as identity_crypto requires of its context. */
    struct loop *loop;
    struct journal *journal;
    struct clearing *clearing;
    struct network *network;
    struct peer_directory *directory;
    struct questions *questions;
    struct files *files;
    struct selling *selling;
    struct submissions *submissions;
    struct revoking *revoking;
};

struct peer_driver core_effects_driver(void);
