#include "files/store/room.h"

#include "files/store/cache.h"
#include "files/store/quota.h"

/* Room counts as short for this long after something did not fit. */
#define LACK_US (10 * SECOND_US)

static uint64_t less(uint64_t bytes, uint64_t taken) {
    return bytes - MIN(bytes, taken);
}

static uint64_t free_quota(const struct files *files) {
    return less(files->settings.keep_bytes,
                quota_total(files->blobs.quota) + quota_total(files->promised));
}

static uint64_t free_disk(const struct files *files) {
    struct disk_space disk = blobs_disk(&files->blobs);
    return less(disk.free_bytes + cache_idle_bytes(files->cache),
                disk_reserve(disk) + files->bytes_awaited);
}

bool room_promise(struct files *files, const struct public_key *buyer, uint64_t size, bool on_disk,
                  GError **error) {
    uint64_t held =
        quota_used_by(files->blobs.quota, buyer) + quota_used_by(files->promised, buyer) + size;
    uint64_t must_stay_free = held / QUOTA_HELD_PER_FREE;
    bool in_quota = free_quota(files) >= size + must_stay_free;
    if (in_quota && (on_disk || free_disk(files) >= size + must_stay_free)) {
        quota_charge(files->promised, buyer, (int64_t)size);
        return true;
    }
    room_note_lack(files);
    return files_fail(error, FILES_ERROR_NO_ROOM, "its buyer's share of %s is used up",
                      in_quota ? "the disk" : "keep-quota");
}

void room_release(struct files *files, const struct public_key *buyer, uint64_t size) {
    g_assert(quota_used_by(files->promised, buyer) >= size);
    quota_charge(files->promised, buyer, -(int64_t)size);
    room_note_use(files);
}

uint64_t files_keep_room(const struct files *files) {
    return quota_share(free_quota(files));
}

bool files_room_is_short(const struct files *files) {
    uint64_t kept = quota_total(files->blobs.quota), held = kept + files->blobs.results_bytes;
    return held > 0 && (g_get_monotonic_time() < files->lacked_room_until_us ||
                        kept > files->settings.keep_bytes / 2 || held > free_disk(files));
}

void files_watch_room(struct files *files, void (*on_short)(void *owner), void *owner) {
    files->on_short_of_room = on_short;
    files->room_watcher = owner;
}

void room_note_use(struct files *files) {
    if (files->on_short_of_room && !files->quiet && files_room_is_short(files))
        files->on_short_of_room(files->room_watcher);
}

void room_note_lack(struct files *files) {
    files->lacked_room_until_us = g_get_monotonic_time() + LACK_US;
    room_note_use(files);
}
