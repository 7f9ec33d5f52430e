/* The rules for a pool with scope = "fleet". */
#include "config/loader.h"

void pool_check_scope(struct loader *loader, const struct place *place, struct pool_conf *pool)
{
    if (pool->scope != SCOPE_FLEET)
        return;
    if (!pool->user)
        key_error(loader, place, POOL_KEY_SCOPE,
                  "whoever can write to the fleet's database can run commands in this pool, so it "
                  "must name the account for them: add user = \"...\"");
    if (g_strcmp0(pool->name, POOL_DEFAULT) == 0 || g_strcmp0(pool->name, POOL_SUBMITTED) == 0)
        key_error(loader, place, POOL_KEY_SCOPE,
                  "pool \"%s\" must work without the fleet; use another name", pool->name);
    lint_user_exists(loader, place, POOL_KEY_USER, pool->user);

    /* Its queue is in the database, so the one here would never fill and make the pool grow. */
    pool->grow_first = true;
}

void pools_link_fleet(struct loader *loader)
{
    for (unsigned i = 0; i < loader->pool_places->len; i++)
        if (g_array_index(loader->pools, struct pool_conf, i).scope == SCOPE_FLEET)
            scope_needs_fleet(loader, &g_array_index(loader->pool_places, struct place, i),
                              POOL_KEY_SCOPE);
}

void scope_needs_fleet(struct loader *loader, const struct place *place, unsigned key)
{
    if (!loader->top_keys_set[TOP_FLEET].line && !loader->is_partial)
        key_error(loader, place, key,
                  "\"fleet\" needs fleet = { name = \"...\"; postgres = \"...\"; }; "
                  "at the top level");
}

void task_check_fleet_max(struct loader *loader, const struct place *place,
                          const struct task_conf *task, const struct pool_conf *pool)
{
    if (pool->fleet_max && task->action == ACTION_PLUGIN && task->in_process)
        key_error(loader, place, KEY_IN_PROCESS,
                  "does not go with a pool that has fleet_max, as nothing could stop the run when "
                  "its lease ends; remove it");
}
