#include "fleet/link_state.h"

#include "base/fd.h"

#include <sys/eventfd.h>

/* Ends wait this long for others, or for a request for more runs, to share a commit with. */
#define ENDS_LINGER (50 * USEC_MS)

void link_destroy(struct fleet_link *link)
{
    while (link->claims.length)
        json_decref(g_queue_pop_head(&link->claims));
    outbox_clear(&link->outbox);
    unstarted_close(link->unstarted);
    json_decref(link->logged);
    json_decref(link->alerts);
    json_decref(link->steps);
    json_decref(link->flows);
    g_ptr_array_unref(link->losses);
    g_hash_table_unref(link->watched);
    g_hash_table_unref(link->awaiting);
    g_hash_table_unref(link->wants);
    g_hash_table_unref(link->leases);
    membership_clear(&link->member);
    pthread_cond_destroy(&link->changed);
    fd_close(&link->doorbell);
    desk_close(link->desk);
    g_free(link->offers);
    g_free(link->trouble);
    g_free(link->clock_trouble);
    g_free(link->host);
    g_free(link->module_dir);
    g_free(link->unstarted_path);
    g_free(link);
}

usec_t link_now(const struct fleet_link *link)
{
    return link->is_cut_off ? 0 : link->clock->elapsed(link->clock);
}

void link_wake(struct fleet_link *link)
{
    if (link->is_asleep)
        eventfd_write(link->doorbell, 1);
    link->is_asleep = false;
}

void link_wake_for_claims(struct fleet_link *link)
{
    if (link->wakes_at > link->rests_until)
        link_wake(link);
}

void link_hold(struct fleet_link *link, struct held_lease held)
{
    g_hash_table_add(link->leases, g_memdup2(&held, sizeof held));
}

void link_add_end(struct fleet_link *link, json_t *end)
{
    json_array_append_new(link->outbox.ends, end);
    if (link->ends_due == USEC_NEVER) {
        link->ends_due = link_now(link) + ENDS_LINGER;
        link_wake(link);
    }
}

bool link_begin_call(struct fleet_link *link)
{
    if (link->is_cut_off)
        return false;
    link->is_calling = true;
    pthread_mutex_unlock(&link->lock);
    return true;
}

void link_end_call(struct fleet_link *link)
{
    pthread_mutex_lock(&link->lock);
    link->is_calling = false;
    pthread_cond_broadcast(&link->changed);
}

GPtrArray *link_request(struct fleet_link *link, const char *function, const char *const *arguments,
                        char **error)
{
    if (link->is_cut_off) {
        *error = g_strdup("the daemon has stopped");
        return NULL;
    }
    const struct membership *member = &link->session->member;
    link->asked_at = link_now(link);
    const char *all[8] = { member->host, NUMBER(member->lease),
                           NUMBER(link->asked_at + link->database_clock.offset) };
    for (size_t i = 0; arguments[i]; i++)
        all[3 + i] = arguments[i];

    pthread_mutex_unlock(&link->lock);
    GPtrArray *rows = session_call(link->session, function, all, error);
    pthread_mutex_lock(&link->lock);
    link->asked_at = 0;
    return rows;
}

void link_command(struct fleet_link *link, const char *function, const char *argument, char **error)
{
    GPtrArray *rows = link_request(link, function, (const char *[]){ argument, NULL }, error);
    g_clear_pointer(&rows, g_ptr_array_unref);
}

struct fleet_lease link_lease(const struct fleet_link *link, uint64_t id, usec_t sent)
{
    usec_t length = link->session->member.lease;
    return (struct fleet_lease){ id, sent + length * 2 / 3, sent + length * 9 / 10 };
}
