/* The keeper's dealings with buyers: taking jobs in, reporting on them, and heeding commands. */
#pragma once

#include "keeper/kept.h"

void keeper_on_hand_over(struct keeper *keeper, struct session *session,
                         const struct message *message);
void keeper_on_follow(struct keeper *keeper, struct session *session,
                      const struct message *message);
void keeper_on_command(struct keeper *keeper, struct session *session,
                       const struct message *message);
/* Whether a buyer's word on this link still counts. If not, the session is freed. */
bool client_speaks_on(struct keeper *keeper, const struct session *session);
/* Forgets those that were last heard before then. */
void clients_forget(struct keeper *keeper, int64_t before_us);
/* Answers the FOLLOW that waits, if the job has changed since. */
void kept_job_serve_follower(struct kept_job *job);
