#include "files/store/room.h"

#include "files/store/quota.h"

/* Room counts as short for this long after something did not fit. */
#define LACK_US (10 * SECOND_US)
enum { HELD_PER_FREE_GIVING_WAY = 2 };

struct room {
    const struct files_environment *env;
    const struct blobs *blobs;
    const struct cache *cache;
    struct quota *promised, *additions;
    int64_t lack_until_us;
    void (*on_short)(void *owner);
    void *watcher;
};

struct room *room_new(const struct files_environment *env, const struct blobs *blobs,
                      const struct cache *cache) {
    struct room *room = g_new(struct room, 1);
    *room = (struct room){.env = env,
                          .blobs = blobs,
                          .cache = cache,
                          .promised = quota_new(),
                          .additions = quota_new()};
    return room;
}

void room_free(struct room *room) {
    quota_free(room->promised);
    quota_free(room->additions);
    g_free(room);
}

static uint64_t less(uint64_t bytes, uint64_t taken) {
    return bytes - MIN(bytes, taken);
}

struct quota *room_additions(const struct room *room) {
    return room->additions;
}

static uint64_t kept_bytes(const struct room *room) {
    return quota_total(room->blobs->quota) + quota_total(room->additions);
}

static uint64_t free_quota(const struct room *room) {
    return less(room->env->settings.keep_bytes, kept_bytes(room) + quota_total(room->promised));
}

static uint64_t free_disk(const struct room *room) {
    struct disk_space disk = blobs_disk(room->blobs);
    return less(disk.free_bytes + cache_idle_bytes(room->cache),
                disk_reserve(disk) + cache_awaited_bytes(room->cache));
}

bool room_promise(struct room *room, const struct public_key *buyer, uint64_t size, bool on_disk,
                  bool gives_way, GError **error) {
    uint64_t held = quota_used_by(room->blobs->quota, buyer) +
                    quota_used_by(room->additions, buyer) + quota_used_by(room->promised, buyer) +
                    size;
    uint64_t must_stay_free = held / (gives_way ? HELD_PER_FREE_GIVING_WAY : QUOTA_HELD_PER_FREE);
    bool in_quota = free_quota(room) >= size + must_stay_free;
    if (in_quota && (on_disk || free_disk(room) >= size + must_stay_free)) {
        quota_charge(room->promised, buyer, (int64_t)size);
        return true;
    }
    room_note_lack(room);
    return files_fail(error, FILES_ERROR_NO_ROOM, "its buyer's share of %s is used up",
                      in_quota ? "the disk" : "keep-quota");
}

void room_release(struct room *room, const struct public_key *buyer, uint64_t size) {
    g_assert(quota_used_by(room->promised, buyer) >= size);
    quota_charge(room->promised, buyer, -(int64_t)size);
    room_note_use(room);
}

uint64_t room_for_new_buyer(const struct room *room) {
    return quota_share(free_quota(room));
}

bool room_is_short(const struct room *room) {
    uint64_t kept = kept_bytes(room), held = kept + room->blobs->results_bytes;
    return g_get_monotonic_time() < room->lack_until_us ||
           (held > 0 && (kept > room->env->settings.keep_bytes / 2 || held > free_disk(room)));
}

void room_watch(struct room *room, void (*on_short)(void *owner), void *owner) {
    room->on_short = on_short;
    room->watcher = owner;
}

void room_note_use(struct room *room) {
    if (room->on_short && !room->env->closed && room_is_short(room))
        room->on_short(room->watcher);
}

void room_note_lack(struct room *room) {
    room->lack_until_us = g_get_monotonic_time() + LACK_US;
    room_note_use(room);
}
