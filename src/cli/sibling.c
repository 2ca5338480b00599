#include "cli/sibling.h"

#include "cli/phrase.h"
#include "util/json_file.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

void sibling_exec(const char *name, char **arguments, GError **error) {
    g_autofree char *path = sibling_path(name);
    arguments[0] = path;
    execv(path, arguments);
    fail_with_errno(error, "cannot start %s, which is installed with souk", path);
}

static void read_from(void *descriptor) {
    dup2(GPOINTER_TO_INT(descriptor), STDIN_FILENO);
}

static json_t *run_sibling(char *home, const char *question, int input, GError **error) {
    g_autofree char *path = sibling_path("souk-peer");
    g_autofree char *output = NULL;
    int status;
    char *arguments[] = {path, "--home", home, "--offline", (char *)question, NULL};
    if (!g_spawn_sync(NULL, arguments, NULL, G_SPAWN_DEFAULT, read_from, GINT_TO_POINTER(input),
                      &output, NULL, &status, error))
        return NULL;
    json_auto_t *answer = json_parse(path, output, strlen(output), 0, NULL);
    if (answer && status == 0)
        return json_incref(answer);
    fail_with(error, WEXITSTATUS(status) == 2 ? SOUK_ERROR_INVALID : SOUK_ERROR_FAILED, "%s",
              answer ? text_at(answer, "error") : "souk-peer gave no answer");
    return NULL;
}

json_t *ask_sibling(struct client *client, const char *question, const json_t *body,
                    GError **error) {
    json_t *answer = NULL;
    int input = memfd_create("job", MFD_CLOEXEC);
    if (input < 0 || (body && json_dumpfd(body, input, JSON_COMPACT) != 0) ||
        lseek(input, 0, SEEK_SET) != 0)
        fail_with_errno(error, "cannot hand the question to souk-peer");
    else
        answer = run_sibling(client->home, question, input, error);
    if (input >= 0)
        close(input);
    return answer;
}

json_t *ask_peer_or_sibling(struct client *client, const char *question, const json_t *body,
                            GError **error) {
    json_t *answer = client_call(client, body ? "POST" : "GET", body, error, "/api/%s", question);
    return answer || !client_found_no_peer(error) ? answer
                                                  : ask_sibling(client, question, body, error);
}
