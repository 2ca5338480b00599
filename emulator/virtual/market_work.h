/* Carries the scenario's jobs into a testnet, and what keepers commit back into the statistics. */
#pragma once

#include "emulator/model/job.h"
#include "emulator/virtual/market_settings.h"
#include "emulator/virtual/testnet.h"

struct market_work;

struct market_work *market_work_new(struct world *world, const struct market_settings *settings,
                                    struct testnet *testnet);
void market_work_free(struct market_work *work);

/* A job that arrives while its buyer is down waits for market_work_resume. */
void market_work_submit(struct market_work *work, struct work_job *job);
void market_work_resume(struct market_work *work, struct node *buyer);

/* As the testnet's hooks of these names. */
void market_work_collected(struct market_work *work, const struct collected_files *files);
void market_work_run_starting(struct market_work *work, struct node *node,
                              const struct run_request *request, struct run_plan *plan);
void market_work_run_ended(struct market_work *work, const struct run_plan *plan);
void market_work_run_frozen(struct market_work *work, const struct run_plan *plan, bool frozen);
uint64_t market_work_checkpoint_taken(struct market_work *work, const struct run_plan *plan,
                                      bool last);
void market_work_checkpoint_released(const struct run_plan *plan);
void market_work_row_committed(struct market_work *work, struct node *node, const struct row *row);

void market_work_report(const struct market_work *work);
