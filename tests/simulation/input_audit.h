/* Checks how inputs travel: from what nodes hold, what they serve, and what they would serve. */
#pragma once

#include "tests/simulation/audit.h"

struct input_audit;

/* Violations go to `audit`. */
struct input_audit *input_audit_new(struct testnet *testnet, struct audit *audit);
void input_audit_free(struct input_audit *inputs);

/* As the testnet's hooks of these names. */
void input_audit_delivered(struct input_audit *inputs, uint32_t to, struct bytes on_link);
void input_audit_run_starting(struct input_audit *inputs, const struct node *node,
                              const struct run_request *request);
void input_audit_serving(struct input_audit *inputs, const struct node *source,
                         const struct node *asker, const struct id *job);
void input_audit_fetched(struct input_audit *inputs, const struct node *node,
                         const struct fetched_input *input);

/* An honest peer asks for nothing that it has no right to. So this asks in the name of every node,
 * of every seller that has fetched something. Returns how many of them would be served. */
uint32_t input_audit_probe(struct input_audit *inputs);
/* Fails if a download that is under way began before `since_us`. */
void input_audit_expect_none_since(struct input_audit *inputs, int64_t since_us);
