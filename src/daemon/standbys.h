/* Which peers stand by for a keeper, and which of them this peer has reason to trust. */
#pragma once

#include "home/membership.h"
#include "market/row.h"
#include "net/peer_directory.h"

/* Those of the setting `standby` that are known and can be reached. */
struct standby_list standbys_of_setting(const struct peer_directory *directory,
                                        char *const *setting, const struct id *self);
/* Why that peer cannot stand by, in words that follow its name; NULL if nothing is known against
 * it. */
const char *standby_fault(const struct profile *peer);
/* Whether this peer joined through that one, or through a member that had. */
bool is_inviter(const struct membership *membership, const struct public_key *peer);
/* An array of struct contact: the standbys of this peer's inviters, by their profiles. The
 * invitation may be out of date, so it counts only while no inviter is known. */
GArray *standbys_of_inviters(const struct peer_directory *directory,
                             const struct membership *membership);
/* The list of the first inviter that names this standby; empty if none does. */
struct standby_list standbys_beside(const struct peer_directory *directory,
                                    const struct membership *membership, const struct id *standby);
bool contacts_have(const GArray *contacts, const struct id *peer);
/* Those whose turn has yet to come. The first has the epoch after the job's, and so on. */
struct standby_list standbys_of_job(const struct job_row *job);
/* Seeds that keep an invitation working when its maker is gone: the standbys of this peer and of
 * its inviters, and a few other members that are up and can be reached. */
json_t *standbys_suggest_seeds(struct peer_directory *directory,
                               const struct membership *membership);
