#include "engine/locks.h"

#include "base/text.h"
#include "config/bounds.h"
#include "engine/run.h"

struct lock {
    char *name;
    GQueue holders, waiters; /* struct lock_claim */
    unsigned exclusive_holders, most_holders;
};

struct lock_claim {
    struct lock *lock;
    struct run *run;
    bool is_exclusive, is_granted;
    GList link;
};

struct lock_claims {
    unsigned count, missing;
    struct lock_claim each[];
};

static void claim(struct run *run, const char *name, bool is_exclusive)
{
    GHashTable *locks = run->task->engine->locks;
    struct lock *lock = g_hash_table_lookup(locks, name);
    if (!lock) {
        lock = g_new0(struct lock, 1);
        lock->name = g_strdup(name);
        lock->most_holders = g_str_has_prefix(name, USER_LOCK_PREFIX) ? USER_RUNS_MAX : UINT_MAX;
        g_hash_table_insert(locks, lock->name, lock);
    }
    const struct lock_claim *last = g_queue_peek_tail(&lock->waiters);
    if (last && last->run == run)
        return; /* it is named twice */

    struct lock_claim *new = &run->locks->each[run->locks->count++];
    *new = (struct lock_claim){ lock, run, is_exclusive, .link.data = new };
    g_queue_push_tail_link(&lock->waiters, &new->link);
    run->locks->missing++;
}

/* Returns how many claims it has made. */
static unsigned claim_all(struct run *run, const char *const *exclusive, const char *const *shared)
{
    unsigned most = string_count(exclusive) + string_count(shared);
    if (!most)
        return 0;
    run->locks = g_malloc0(sizeof *run->locks + most * sizeof *run->locks->each);
    run->exclusive_locks = g_strdupv((char **)exclusive);
    run->shared_locks = g_strdupv((char **)shared);
    FOR_EACH_STRING (name, exclusive)
        claim(run, *name, true);
    FOR_EACH_STRING (name, shared)
        claim(run, *name, false);
    return run->locks->count;
}

static void grant(struct lock_claim *claim)
{
    struct lock *lock = claim->lock;
    g_queue_unlink(&lock->waiters, &claim->link);
    g_queue_push_tail_link(&lock->holders, &claim->link);
    lock->exclusive_holders += claim->is_exclusive;
    claim->is_granted = true;
    claim->run->locks->missing--;
}

static bool fits_holders(const struct lock_claim *claim)
{
    const struct lock *lock = claim->lock;
    return claim->is_exclusive
               ? !lock->holders.length
               : !lock->exclusive_holders && lock->holders.length < lock->most_holders;
}

static void serve(struct lock *lock)
{
    for (struct lock_claim *first;
         (first = g_queue_peek_head(&lock->waiters)) && fits_holders(first);) {
        grant(first);
        if (!first->run->locks->missing)
            run_move(first->run, ON_READY);
    }
}

void locks_await(struct run *run)
{
    const struct task_conf *conf = run->task->conf;
    unsigned count = claim_all(run, conf->locks, conf->shared_locks);
    run_move(run, count ? ON_LOCK_HELD : ON_READY);
    for (unsigned i = 0; i < count; i++)
        serve(run->locks->each[i].lock);
}

void locks_adopt(struct run *run, const char *const *exclusive, const char *const *shared)
{
    for (unsigned i = claim_all(run, exclusive, shared); i-- > 0;)
        grant(&run->locks->each[i]);
}

void locks_give_back(struct run *run)
{
    g_autofree struct lock_claims *claims = g_steal_pointer(&run->locks);
    if (!claims)
        return;
    for (struct lock_claim *claim = claims->each; claim < claims->each + claims->count; claim++) {
        struct lock *lock = claim->lock;
        g_queue_unlink(claim->is_granted ? &lock->holders : &lock->waiters, &claim->link);
        lock->exclusive_holders -= claim->is_granted && claim->is_exclusive;
        serve(lock);
        if (lock->holders.length)
            continue;
        g_hash_table_remove(run->task->engine->locks, lock->name);
        g_free(lock->name);
        g_free(lock);
    }
    g_clear_pointer(&run->exclusive_locks, g_strfreev);
    g_clear_pointer(&run->shared_locks, g_strfreev);
}

static bool are_same(char **names, const char *const *others)
{
    return names && others ? g_strv_equal((const char *const *)names, others) : !names && !others;
}

bool locks_are_current(const struct run *run)
{
    const struct task_conf *conf = run->task->conf;
    return are_same(run->exclusive_locks, conf->locks) &&
           are_same(run->shared_locks, conf->shared_locks);
}

const char *locks_obstacle(const struct run *run, uint64_t *blocked_by)
{
    const struct lock_claim *claim = run->locks->each;
    while (claim->is_granted)
        claim++;
    const GQueue *ahead = fits_holders(claim) ? &claim->lock->waiters : &claim->lock->holders;
    *blocked_by = ((const struct lock_claim *)ahead->head->data)->run->spec.id;
    return claim->lock->name;
}
