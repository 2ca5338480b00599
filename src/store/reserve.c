#include "store/reserve.h"

#include "files/store/disk.h"
#include "home/home.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { RESERVE_BYTES_MAX = 16 << 20, RESERVE_SHARE = 16 };

struct headroom {
    uint64_t available, reserve;
};

static struct headroom measure(const char *home) {
    struct statvfs disk = {0};
    statvfs(home, &disk);
    return (struct headroom){disk.f_bavail * disk.f_frsize,
                             MIN(disk.f_blocks * disk.f_frsize / RESERVE_SHARE, RESERVE_BYTES_MAX)};
}

void reserve_hold(const char *home) {
    struct headroom space = measure(home);
    if (space.available <= 2 * space.reserve)
        return;
    g_autofree char *path = g_build_filename(home, HOME_RESERVE, NULL);
    CLOSING int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && fallocate(file, 0, 0, (off_t)space.reserve) != 0)
        unlink(path);
}

void reserve_spend(const char *home) {
    struct headroom space = measure(home);
    g_autofree char *path = g_build_filename(home, HOME_RESERVE, NULL);
    if (space.available < space.reserve)
        unlink(path);
}
