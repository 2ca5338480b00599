#include "emulator/baselines/boinc/client.h"

#include "base/prefetch.h"
#include "emulator/baselines/boinc/cpu.h"
#include "emulator/baselines/boinc/fetch.h"
#include "emulator/model/statistics.h"
#include "emulator/model/workload.h"

static struct path data_path(const struct attachment *attachment) {
    struct membership *membership = attachment->membership;
    return (struct path){attachment->client->host, &attachment->client->link,
                         &membership->data_link, &membership->settings->data};
}

static struct path scheduling_path(const struct attachment *attachment) {
    struct membership *membership = attachment->membership;
    return (struct path){attachment->client->host, NULL, &membership->scheduling_link,
                         &membership->settings->scheduling};
}

static void on_transferred(void *owner) {
    struct result *result = owner;
    struct client *client = result->attachment->client;
    cpu_charge(client);
    result->state = result->state == RESULT_DOWNLOADING ? RESULT_READY : RESULT_UPLOADED;
    client_poll(client);
}

static void transfer(struct result *result, enum direction direction) {
    struct project *project = result->attachment->membership->project;
    int64_t end_us = project_transfer(project, result, data_path(result->attachment), direction);
    if (end_us == world_now(project->world)) {
        result->state = direction == TO_HOST ? RESULT_READY : RESULT_UPLOADED;
        return;
    }
    result->state = direction == TO_HOST ? RESULT_DOWNLOADING : RESULT_UPLOADING;
    events_post(&project->world->events, end_us, on_transferred, result);
}

/* Returns the end of the list that remains. */
static struct result **hand_over_reports(struct attachment *attachment) {
    struct result **place = &attachment->results;
    for (struct result *result; (result = *place);) {
        if (result->state == RESULT_REPORTING) {
            *place = result->next;
            project_receive(attachment->membership->project, result);
        } else {
            place = &result->next;
        }
    }
    return place;
}

static void on_answered(void *owner) {
    struct attachment *attachment = owner;
    struct client *client = attachment->client;
    struct project *project = attachment->membership->project;
    cpu_charge(client);
    struct result **end = hand_over_reports(attachment);
    if (attachment->request.results > 0 && client->host->up) {
        project_count(project, COUNT_REQUESTS);
        *end = project_send(project, client->host, attachment->request);
        fetch_note_answer(attachment, *end != NULL);
    }
    for (struct result *result = *end; result; result = result->next) {
        result->attachment = attachment;
        transfer(result, TO_HOST);
    }
    attachment->request.results = 0;
    attachment->calling = false;
    client_poll(client);
}

/* One call both reports results and asks for more. */
static void call_if_needed(struct attachment *attachment) {
    if (attachment->calling)
        return;
    uint32_t reports = 0;
    EACH_RESULT (result, attachment) {
        if (result->state == RESULT_UPLOADED) {
            result->state = RESULT_REPORTING;
            reports++;
        }
    }
    if (reports == 0 && attachment->request.results == 0)
        return;
    struct project *project = attachment->membership->project;
    attachment->calling = true;
    events_post(&project->world->events,
                servers_request(project->servers, scheduling_path(attachment), reports),
                on_answered, attachment);
}

static void upload_finished(struct attachment *attachment) {
    struct project *project = attachment->membership->project;
    EACH_RESULT (result, attachment) {
        if (result->state == RESULT_RUNNING && result->left_us == 0) {
            work_run_end(project->world, &result->run);
            project_count(project, COUNT_EXECUTED);
            transfer(result, FROM_HOST);
        }
    }
}

void client_poll(struct client *client) {
    cpu_charge(client);
    EACH_ATTACHMENT (attachment, client)
        upload_finished(attachment);
    int64_t wake_us = cpu_schedule(client);
    if (client->host->up) {
        int64_t fetch_us = fetch_plan(client);
        wake_us = MIN(wake_us, fetch_us);
        EACH_ATTACHMENT (attachment, client)
            call_if_needed(attachment);
    }
    if (!event_pending(&client->wake) || client->wake.due_us != wake_us)
        event_schedule(&client->group->world->events, &client->wake, wake_us);
}

static void on_wake(void *owner) {
    client_poll(owner);
}

/* Prefetches result number `step`, and what the one before it points to. False past the last. */
static bool prefetch_results(const struct result *result, unsigned step) {
    for (; result; result = result->next, step--) {
        if (step == 0) {
            prefetch(result, sizeof *result);
            return true;
        }
        if (step == 1)
            project_prefetch(result);
    }
    return false;
}

bool client_prefetch(event_handler *fire, void *owner, unsigned step) {
    const struct client *client;
    if (fire == on_wake) {
        client = owner;
    } else if (fire == on_answered) {
        client = ((struct attachment *)owner)->client;
    } else if (fire == on_transferred && step == 0) {
        prefetch(owner, sizeof(struct result));
        return true;
    } else if (fire == on_transferred && step == 1) {
        prefetch(((struct result *)owner)->attachment, sizeof(struct attachment));
        return true;
    } else if (fire == on_transferred) {
        client = ((struct result *)owner)->attachment->client;
        step -= 2;
    } else {
        return false;
    }
    if (step == 0) {
        prefetch(client, sizeof *client + sizeof client->attachments[0]);
        return true;
    }
    if (step == 1)
        prefetch(client->host, sizeof *client->host);
    if (step == 2)
        statistics_prefetch(client->group->world, client->host);
    bool more = step == 1;
    for (uint32_t i = 0; i < client->attachment_count; i++)
        more |= prefetch_results(client->attachments[i].results, step - 1);
    return more;
}

struct client *client_new(struct client_group *group, const struct host *host) {
    uint32_t count = group->settings->attachment_count;
    struct client *client = g_malloc(sizeof *client + count * sizeof client->attachments[0]);
    *client = (struct client){
        .group = group, .host = host, .wake = event_of(on_wake, client), .attachment_count = count};
    for (uint32_t i = 0; i < count; i++)
        client->attachments[i] =
            (struct attachment){.client = client, .membership = &group->memberships[i]};
    return client;
}
