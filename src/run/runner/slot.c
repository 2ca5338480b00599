#include "run/runner/slot.h"

#include "files/store/disk.h"
#include "market/driver.h"
#include "util/error.h"

#include <fcntl.h>
#include <unistd.h>

void slot_init(struct slot *slot) {
    *slot = (struct slot){.held = -1, .for_follower = -1, .awaited = -1};
}

void slot_clear(struct slot *slot) {
    disk_close(&slot->held);
    disk_close(&slot->for_follower);
    disk_close(&slot->awaited);
}

void slot_follow(struct slot *slot, const struct slot *leader) {
    slot->follows = true;
    slot->awaited = fcntl(leader->for_follower, F_DUPFD_CLOEXEC, 0);
}

bool slot_prepare(struct slot *slot, struct run_spec *spec, GError **error) {
    int ends[2] = {slot->for_follower, slot->held};
    if ((slot->follows && slot->awaited < 0) || (ends[0] < 0 && pipe2(ends, O_CLOEXEC) != 0))
        return errno_fail(error, "cannot hand a run its slot");
    slot->for_follower = ends[0];
    spec->descriptors[SPEC_SLOT_HELD] = slot->held = ends[1];
    spec->descriptors[SPEC_SLOT_AWAITED] = slot->awaited;
    spec->slot_wait_us = SLOT_WAIT_US;
    return true;
}

void slot_leave_to_helper(struct slot *slot) {
    disk_close(&slot->held);
}
