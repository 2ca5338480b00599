/* Where a job's files come from, and whose they are. */
#pragma once

#include "market/driver.h"

struct file_origin {
    link_id link;
    struct id job;
    struct public_key buyer;
};

static inline struct file_origin origin_of(link_id link, const struct call *call) {
    return (struct file_origin){link, call->id, call->buyer};
}
