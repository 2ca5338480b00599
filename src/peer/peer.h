/* One peer's whole protocol, with no I/O: events come in through these functions, and effects
 * leave through the driver's tables. The daemon and the emulator are its two drivers.
 *
 * The driver brings its clock up to date, hands over the events it has, and then calls
 * peer_advance if peer_next_deadline is due. Much of the work is done there, in batches. */
#pragma once

#include "buyer/keeper_choice.h"
#include "buyer/submission.h"
#include "dht/dht.h"
#include "keeper/settings.h"
#include "market/driver.h"
#include "market/failover_settings.h"
#include "market/offer.h"
#include "market/transfer_report.h"
#include "market/views.h"
#include "seller/settings.h"
#include "swarm/swarm.h"

struct peer_driver {
    struct crypto_driver crypto;
    struct dht_driver dht;
    struct market_driver market;
    struct swarm_driver swarm;

    /* Receives what another driver sent with peer_send_note. May be NULL. */
    void (*on_note)(void *context, const struct contact *from, struct bytes note);
};

struct peer_settings {
    struct dht_settings dht;
    struct discovery_settings discovery;
    struct failover_settings failover;
    struct keeper_settings keeper;
    struct seller_settings seller;
    struct swarm_settings swarm;
};

/* Adaptive is what real peers do; classic is the paper's market. Neither sells until given slots
 * and capacity. */
enum market_mode { MODE_ADAPTIVE, MODE_CLASSIC };
struct peer_settings peer_default_settings(enum market_mode mode);

struct peer;

/* `driver`, `clock` and `settings` outlive the peer, and many peers may share them. */
struct peer *peer_new(const struct peer_driver *driver, void *context, const struct clock *clock,
                      const struct public_key *key, const struct peer_settings *settings);
/* Sends and saves nothing, so it can also emulate a crash. It only releases its contacts. */
void peer_free(struct peer *peer);

/* For signing calls, and for seeding, feeding and inspecting the DHT. */
struct env *peer_env(struct peer *peer);
struct dht *peer_dht(struct peer *peer);
/* For fetching blobs. */
struct swarm *peer_swarm(struct peer *peer);

/* Before any other event, the driver hands back every claim, reputation and open reconciliation,
 * and every job for which job_is_unfinished. `from_backup` says that the disk may be an older copy
 * of the one that this peer last ran on. */
void peer_restore(struct peer *peer, const struct row *row, bool from_backup);

int64_t peer_next_deadline(const struct peer *peer);
void peer_advance(struct peer *peer);

/* Completions and arrivals. Datagrams go straight to dht_on_datagram. */

/* For links that it dialled and links that it accepted alike. */
void peer_on_link_opened(struct peer *peer, link_id link, const struct public_key *key);
void peer_on_link_closed(struct peer *peer, link_id link);
void peer_on_message(struct peer *peer, link_id link, struct bytes encoded);
/* The first `saves` rows that this peer has saved since peer_new are durable. */
void peer_on_committed(struct peer *peer, uint64_t saves);
/* Whether a message is being held back until then. */
bool peer_awaits_commit(const struct peer *peer);
bool peer_link_awaits_commit(const struct peer *peer, link_id link);
/* Whether a fetch needs the tracker. Its messages would wait behind any that await a commit. */
bool peer_is_fetching(const struct peer *peer);
void peer_on_row(struct peer *peer, ticket number, const struct row *row);
void peer_on_read(struct peer *peer, ticket number);
/* How far the files of a run or a collection have come. A driver need not say this. If it does, it
 * says TRANSFER_NONE once they are all here, unless the effect completes then. */
void peer_on_transfer(struct peer *peer, ticket number, const struct transfer_report *report);
/* The run cannot start yet, because other runs hold the memory that it needs. */
void peer_on_run_awaits_memory(struct peer *peer, ticket number);
void peer_on_run_started(struct peer *peer, ticket number);
/* The run goes on. Its driver keeps the files readable, and reports no other, until
 * release_checkpoint or the run's end. `run_us` is this run's time up to the checkpoint. */
void peer_on_checkpoint(struct peer *peer, ticket number, const struct result *checkpoint);
void peer_on_run_ended(struct peer *peer, ticket number, const struct result *result);
void peer_on_prefetched(struct peer *peer, ticket number);
/* `keys` has one for each task, and is NULL if no task has a main input. */
void peer_on_main_inputs(struct peer *peer, ticket number, const input_key *keys);
void peer_on_bound(struct peer *peer, ticket number, const struct binding *binding);
/* `graph` is borrowed, and is NULL if the package cannot be read. */
void peer_on_graph(struct peer *peer, ticket number, const struct task_graph *graph);
/* The package is sound, and its files are on their way. The driver answers sellers' requests for
 * them as they arrive. */
void peer_on_package_accepted(struct peer *peer, ticket number);
/* For a collected result, `digest` covers its exit status, stdout and outputs, or is all zeros if
 * the job's validator accepted it. Otherwise it may be NULL. */
void peer_on_collected(struct peer *peer, ticket number, enum collect_status status,
                       const struct id *digest);

/* The buyer's commands. Each shows its outcome in the job's row. */

/* The job is safe once its row is committed, and this machine is no longer needed once that row
 * says HANDOVER_KEPT by another. */
void peer_submit(struct peer *peer, const struct submission *submission);
/* Takes back a provisional submission, which then leaves no trace. */
void peer_withdraw(struct peer *peer, const struct id *job);
/* `job` is the row as last saved. */
void peer_command(struct peer *peer, const struct job_row *job, enum job_command command);
/* Cancels, on the order of `by`, an open job that is bought or kept here, and tells its buyer who
 * did. False, with nothing changed, if the job is kept here and is not in memory. */
bool peer_stop_job(struct peer *peer, const struct job_row *job, const struct id *by);
/* Signs the job's next amendment, and passes it on. With limits, it also retries the job. Any other
 * is for an open job. False, with nothing changed, if amendment_sign refuses it. */
bool peer_amend(struct peer *peer, const struct job_row *job,
                const struct amendment_request *request);
/* Signs additions to an open job that its keeper has not refused, and passes them on. Their files
 * are durable here. The row's chain shows which are taken: none if the job is ending, and none from
 * the first task that is over a limit of market/addition.h. */
void peer_add(struct peer *peer, const struct job_row *job, const struct addition_request *request);
/* Keeps here, from the results collected so far, a job whose keeper is gone or refused it. */
void peer_take_back(struct peer *peer, const struct job_row *job);
/* The same for a new job whose hand-over has failed, with standbys as in struct submission. */
void peer_keep_instead(struct peer *peer, const struct job_row *job, const struct contact *standbys,
                       uint32_t standby_count);
/* Whether a job that is kept here is being read from disk. Commands on it wait for that. */
bool peer_is_loading(const struct peer *peer, const struct id *job);

/* The seller's commands. */

void peer_set_presence(struct peer *peer, const struct presence *presence);
/* What `buyer` owes this peer by the ledger. The core adds the receipts that it gets later. It
 * keeps count only while debts are capped, so say it again when the settings change. */
void peer_set_debt(struct peer *peer, const struct id *buyer, int64_t credits);
/* Gives up the seats of that buyer's jobs, and stops their runs. */
void peer_drop_buyer(struct peer *peer, const struct id *buyer);
/* The driver has changed the settings in place. */
void peer_on_settings_changed(struct peer *peer);

/* Questions, which change nothing. */

/* Why an open job is not moving: what its row says, unless its keeper has fallen silent. */
struct wait_reason peer_wait_reason(const struct peer *peer, const struct job_row *job);
/* The files that a job waits for, if any. Of several stages, it gives the latest. */
struct transfer_report peer_transfer(const struct peer *peer, const struct id *job);

/* What `asker`, on `link`, may read of a job. `blob` is the one that it asks for, or NULL. `stored`
 * is the job's row as last saved, or NULL if there is none. It changes only the answer
 * FILES_ACCESS_NONE, so a driver may ask without it first. */
struct files_grant peer_file_access(const struct peer *peer, link_id link,
                                    const struct public_key *asker, const struct id *job,
                                    const struct id *blob, const struct job_row *stored);

/* Whether the seller on `link` has this seat of a job that is kept here. It may then read those
 * files of the task's producers that the task names, as of each producer's `shown_run`. */
bool peer_link_has_run(const struct peer *peer, link_id link, const struct id *job, uint32_t task,
                       uint32_t run);
/* The checkpoint that a seat of a job that is kept here goes on from, or NULL. It is borrowed until
 * the next event. */
const struct result *peer_resumed_checkpoint(const struct peer *peer, const struct id *job,
                                             uint32_t task, uint32_t run);

/* The live seats that this peer has granted for `job`, or for all jobs if NULL. */
void peer_visit_kept_seats(const struct peer *peer, const struct id *job, seat_visitor *visit,
                           void *owner);
/* The seats that this peer is running or about to. */
void peer_visit_held_seats(const struct peer *peer, seat_visitor *visit, void *owner);

/* For a coming peer_advance at `due_us`, and peer_on_message. See base/prefetch.h. */
bool peer_prefetch_advance(const struct peer *peer, int64_t due_us, unsigned step);
bool peer_prefetch_message(const struct peer *peer, link_id link, unsigned step);

const struct peer_counters *peer_counters(const struct peer *peer);

/* One unacknowledged datagram of up to DHT_NOTE_BYTES_MAX - 1 bytes, between drivers. */
void peer_send_note(struct peer *peer, const struct contact *to, struct bytes note);
