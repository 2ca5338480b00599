#include "files/store/quota.h"

struct quota {
    GMutex lock;
    GTree *accounts; /* By buyer. None has a balance of 0. */
    int64_t total;
};

struct quota_account {
    struct public_key buyer;
    int64_t bytes; /* Below 0 if a file is deleted before it was first counted. */
};

struct quota *quota_new(void) {
    struct quota *quota = g_new0(struct quota, 1);
    g_mutex_init(&quota->lock);
    quota->accounts = g_tree_new_full(id_order, NULL, NULL, g_free);
    return quota;
}

void quota_free(struct quota *quota) {
    g_tree_unref(quota->accounts);
    g_mutex_clear(&quota->lock);
    g_free(quota);
}

void quota_reset(struct quota *quota) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&quota->lock);
    g_tree_remove_all(quota->accounts);
    quota->total = 0;
}

void quota_charge(struct quota *quota, const struct public_key *buyer, int64_t bytes) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&quota->lock);
    struct quota_account *account = g_tree_lookup(quota->accounts, buyer);
    if (!account) {
        account = g_memdup2(&(struct quota_account){*buyer, 0}, sizeof *account);
        g_tree_insert(quota->accounts, &account->buyer, account);
    }
    quota->total += bytes;
    account->bytes += bytes;
    if (account->bytes == 0)
        g_tree_remove(quota->accounts, buyer);
}

void quota_merge(struct quota *quota, struct quota *other, int sign) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&other->lock);
    for (GTreeNode *at = g_tree_node_first(other->accounts); at; at = g_tree_node_next(at)) {
        const struct quota_account *account = g_tree_node_value(at);
        quota_charge(quota, &account->buyer, sign * account->bytes);
    }
}

uint64_t quota_total(struct quota *quota) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&quota->lock);
    return MAX(quota->total, 0);
}

uint64_t quota_used_by(struct quota *quota, const struct public_key *buyer) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&quota->lock);
    const struct quota_account *account = g_tree_lookup(quota->accounts, buyer);
    return account ? MAX(account->bytes, 0) : 0;
}
