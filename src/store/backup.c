#include "store/backup.h"

#include "store/sql.h"

#include <fcntl.h>
#include <sys/stat.h>

static int64_t microseconds(struct statx_timestamp time) {
    return time.tv_sec * SECOND_US + time.tv_nsec / 1000;
}

static struct statx status_of(const char *home, const char *name) {
    g_autofree char *path = g_build_filename(home, name, NULL);
    struct statx status = {0};
    (void)statx(AT_FDCWD, path, 0, STATX_BTIME | STATX_CTIME, &status);
    return status;
}

/* No backup tool can preserve a file's birth time or change time. If the state was restored as a
 * new file, its birth time differs. If the home was overwritten in place, the key's change time
 * does. */
bool backup_was_restored(struct store *store, const char *home) {
    const struct sql_value *times =
        VALUES(value_integer(microseconds(status_of(home, HOME_STATE).stx_btime)),
               value_integer(microseconds(status_of(home, HOME_IDENTITY).stx_ctime)));
    if (store_number(store, "SELECT state_born_us = ? AND key_changed_us = ? FROM origin", times))
        return false;
    store_write(store, "REPLACE INTO origin VALUES (1, ?, ?)", times);
    return store_number(store, "SELECT count(*) FROM origin", NULL) > 0;
}
