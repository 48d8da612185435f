#include "record/host/remote.h"

#include "analysis/stats_snapshot.h"
#include "base/os.h"
#include "record/host/control.h"

static enum owner target(void)
{
    return control_is_under_run() ? OWNER_RUN : OWNER_PROGRAM;
}

static bool report(struct buffer *reply, struct error *error)
{
    struct stats *stats = control_take_stats(target(), false, error);
    if (stats)
        stats_snapshot_encode(stats, reply);
    stats_destroy(stats);
    return stats != NULL;
}

static bool obey(char *line, struct buffer *reply, struct error *error)
{
    static const char *const verbs[] = {[CONTROL_RUN] = "run",
                                        [CONTROL_STOP] = "stop",
                                        [CONTROL_PAUSE] = "pause",
                                        [CONTROL_RESUME] = "resume"};
    static const char *const states[] = {"stopped", "running", "paused"};
    const char *verb = strsep(&line, " ");
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (strcmp(verb, verbs[i]) == 0)
            return control_change_state(target(), (enum control_verb)i, error);
    if (strcmp(verb, "dump") == 0)
        return control_dump(target(), false, error);
    if (strcmp(verb, "state") == 0) {
        buffer_put_text(reply, states[control_state(target())]);
        return true;
    }
    if (strcmp(verb, "stats") == 0)
        return report(reply, error);
    const char *key = line ? strsep(&line, "=") : NULL, *value = line;
    if (strcmp(verb, "set") == 0 && value)
        return control_configure(target(), 1, &key, &value, false, error);
    return error_set(error, "this process's opscope does not know the command '%.100s'", verb);
}

static void answer(struct remote *remote, uint32_t asked)
{
    struct journal *journal = remote->drain->journal;
    struct mailbox *mailbox = &journal->header->mailbox;
    char request[sizeof mailbox->request];
    memcpy(request, mailbox->request, sizeof request);
    request[sizeof request - 1] = '\0';

    struct buffer reply = {0};
    struct error error;
    bool ok = obey(request, &reply, &error) && (!reply.failed || error_no_memory(&error)) &&
              (reply.size <= JOURNAL_REPLY_BYTES ||
               error_set(&error, "the statistics are too large to send: read the trace instead"));
    struct text text = ok ? (struct text){reply.data, reply.size} : text_of(error.text);
    if (!journal_extend(journal, JOURNAL_REPLY_AT, &remote->reply_reserved, text.size))
        text.size = 0;
    if (text.size)
        memcpy(journal_at(journal, JOURNAL_REPLY_AT), text.data, text.size);
    mailbox->reply_size = (uint32_t)text.size;
    mailbox->reply_is_error = !ok;
    mailbox->answered = asked;
    futex_wake_all(&mailbox->answered);
    buffer_free(&reply);
}

bool remote_serve(struct remote *remote)
{
    struct mailbox *mailbox = &remote->drain->journal->header->mailbox;
    uint32_t asked = mailbox->asked;
    bool must_catch_up = !remote->has_caught_up && control_is_under_run();
    if (asked == mailbox->answered && !must_catch_up)
        return true;
    if (!control_try_lock())
        return false;
    if (must_catch_up)
        control_catch_up();
    remote->has_caught_up = true;
    if (asked != mailbox->answered)
        answer(remote, asked);
    control_unlock();
    return true;
}
