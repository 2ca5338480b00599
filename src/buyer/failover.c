#include "buyer/failover.h"

#include "market/inquiry.h"

/* A rival answers every two seconds, and is given up on after a few missing answers. */
#define RIVAL_LIFE_US (10 * SECOND_US)

/* A rival that never acts is waited for only this many times the failover time. */
enum { RIVAL_PATIENCE = 3 };

bool failover_is_due(struct failover *failover, const struct remote_job *remote,
                     const struct job_row *job, int64_t silent_us) {
    struct outbox *outbox = remote->all->outbox;
    int64_t allowed_us = failover_us_of(failover->keepers_us, remote->all->settings->failover_us);
    bool is_over = silent_us >= allowed_us;
    inquiry_ask_all(outbox, &job->id, job->succession, job->epoch);
    bool has_rival = failover->rival_heard_us != 0 &&
                     env_now(outbox->env) < failover->rival_heard_us + RIVAL_LIFE_US;
    return is_over && (!has_rival || silent_us >= RIVAL_PATIENCE * allowed_us);
}

/* The fullest copy takes over, and of equal ones the first in the succession. */
bool failover_on_answer(struct failover *failover, const struct remote_job *remote,
                        const struct job_row *job, uint64_t held, const struct public_key *from,
                        const struct keeper_answer *answer) {
    struct env *env = remote->all->outbox->env;
    struct succession list = succession_read(job->succession);
    if (!succession_has(&list, from) || public_key_equal(from, &env->key))
        return false;
    const struct successor *other = succession_find_after(&list, from, job->epoch);
    const struct successor *self = succession_find_after(&list, &env->key, job->epoch);
    if (answer->knows == KNOWS_AS_STANDBY && other != NULL && self != NULL &&
        (answer->sequence > held || (answer->sequence == held && other < self) ||
         public_key_equal(&job->buyer, &env->key)))
        failover->rival_heard_us = env_now(env);
    return inquiry_names_successor(env, answer, remote->call, job->epoch) &&
           !public_key_equal(&answer->keeper.key, &env->key);
}
