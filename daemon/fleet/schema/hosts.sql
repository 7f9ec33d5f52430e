-- Hosts: joining, duties, renewing leases, and clearing up after those that have gone.

create or replace function tpoold_new_epoch(a_fleet text) returns void language sql as $$
    update tpoold_fleets set epoch = epoch + 1 where fleet = a_fleet;
    select tpoold_notify(a_fleet, '*');
$$;

create or replace function tpoold_is_up(a_fleet text, a_host text, a_now bigint) returns boolean
language sql stable as $$
    select exists (select from tpoold_hosts
                   where fleet = a_fleet and host = a_host and lease > 0
                     and last_seen + lease > a_now)
$$;

-- Brings a page of a host's offers up to date, and with them the duties for those tasks. The host's
-- row is locked. Returns true once all are.
create or replace function tpoold_update_offers(a_fleet text, a_host text, a_offers boolean)
returns boolean language plpgsql as $$
declare
    v_page constant integer := 1000;
    v_tasks jsonb := (select tasks from tpoold_hosts
                      where fleet = a_fleet and host = a_host and a_offers);
    v_offered jsonb := (select jsonb_object_agg(task, zone) from tpoold_offers
                        where fleet = a_fleet and host = a_host);
    v_gone text[] := array(select key from (select * from jsonb_each(v_offered) except
                                            select * from jsonb_each(v_tasks) limit v_page) t);
    v_new text[];
    v_is_done boolean;
begin
    perform from tpoold_fleets where fleet = a_fleet for update;
    delete from tpoold_offers where fleet = a_fleet and host = a_host and task = any (v_gone);
    with added as (
        insert into tpoold_offers
        select a_fleet, a_host, key, value::bigint, hashtextextended(a_host || ' ' || key, 0)
        from (select * from jsonb_each(v_tasks) except
              select * from jsonb_each(v_offered) limit v_page) t
        on conflict do nothing returning task)
    select array(select task from added) into v_new;
    v_is_done := greatest(cardinality(v_gone), cardinality(v_new)) < v_page;

    -- A task keeps its zone for as long as a host has it in that zone. One host has come or gone,
    -- so none past the fourth can have had a rank.
    insert into tpoold_offers as o
    select a_fleet, host, task, zone, weight, nullif(rank, 3)
    from (select unnest(v_gone) union select unnest(v_new)) t(task)
    cross join lateral (
        select host, zone, weight, row_number() over (order by weight) - 1 as rank
        from tpoold_offers
        where fleet = a_fleet and task = t.task and zone = coalesce(
            (select zone from tpoold_offers where fleet = a_fleet and task = t.task
               and rank is not null order by zone limit 1),
            (select min(zone) from tpoold_offers where fleet = a_fleet and task = t.task))
        order by weight limit 4) lightest
    on conflict (fleet, host, task) do update set rank = excluded.rank
    where o.rank is distinct from excluded.rank;

    update tpoold_hosts set is_offering = case when v_is_done then a_offers end
    where fleet = a_fleet and host = a_host;
    if v_is_done and (v_gone || v_new <> '{}' or not a_offers
                      or (select count(*) from jsonb_object_keys(v_offered)) >= v_page) then
        perform tpoold_new_epoch(a_fleet);
    end if;
    return v_is_done;
end $$;

-- a_offers has the host's fleet tasks and pools. Returns the database's time.
create or replace function tpoold_join(a_fleet text, a_host text, a_lease bigint, a_clock bigint,
                                       a_version text, a_offers jsonb)
returns bigint language plpgsql as $$
begin
    execute format('listen %I', 'tpoold_' || md5(a_fleet));
    insert into tpoold_hosts as h (fleet, host, version, last_seen, lease, tasks, pools)
    select a_fleet, a_host, a_version, tpoold_later(a_clock), a_lease, tasks, pools
    from jsonb_to_record(a_offers) o(tasks jsonb, pools text[])
    on conflict (fleet, host) do update
    set version = a_version, last_seen = excluded.last_seen, lease = a_lease,
        tasks = excluded.tasks, pools = excluded.pools,
        is_offering = case when h.tasks = excluded.tasks then h.is_offering end;
    insert into tpoold_fleets values (a_fleet, tpoold_now()) on conflict do nothing;
    return tpoold_now();
end $$;

-- The others take over its duties at once. The row stays until it is tidied, and a drained host's
-- until that is undone.
create or replace function tpoold_leave(a_fleet text, a_host text, a_lease bigint, a_clock bigint)
returns void language sql as $$
    update tpoold_hosts set lease = 0 where fleet = a_fleet and host = a_host;
    select tpoold_update_offers(a_fleet, a_host, false);
$$;

-- Renews a host's leases, and tells it what has happened elsewhere. a_said has the leases that it
-- `held` and has `taken`, its `flows`, the notices that it has `logged`, its `pauses`, the tasks that
-- it has `alerts` for, the `epoch` that it knows, and the time `since` which it has not heard of
-- successes.
create or replace function tpoold_renew(a_fleet text, a_host text, a_lease bigint, a_clock bigint,
                                        a_said jsonb)
returns table (o_news text, o_number bigint, o_subject text, o_other text)
language plpgsql as $$
declare
    v_now bigint := tpoold_earlier(a_clock);
    v_later bigint := tpoold_later(a_clock);
    v_said record;
    v_host record;
    v_fleet tpoold_fleets;
begin
    select * into v_said
    from jsonb_to_record(a_said) s(held bigint[], taken bigint[], logged bigint[], alerts text[],
                                   flows bigint[], epoch bigint, since bigint);
    return query select 'time', tpoold_now(), '', '';
    if v_said.taken <> '{}' then
        perform tpoold_lock_queue(a_fleet);
        return query
            update tpoold_taken set lease_until = v_later + a_lease
            where id = any (v_said.taken) and host = a_host and lease_until > v_now
            returning case when is_cancelled then 'replaced' else 'renewed' end, id, '', '';
    end if;

    update tpoold_hosts set last_seen = v_later where fleet = a_fleet and host = a_host
    returning is_drained, is_offering into strict v_host;
    if v_host.is_offering is distinct from not v_host.is_drained then
        if not tpoold_update_offers(a_fleet, a_host, not v_host.is_drained) then
            v_said.epoch := null;
            return query select 'again', 0::bigint, '', '';
        end if;
    end if;
    if a_said -> 'pauses' <> '{}' then
        perform tpoold_new_epoch(a_fleet);
        insert into tpoold_pauses select a_fleet, key, value from jsonb_each(a_said -> 'pauses')
        on conflict (fleet, task) do update set pause = excluded.pause;

        -- What fell due during a pause is not to be made up by a host that was not on duty.
        insert into tpoold_marks as m (fleet, task, mark)
        select a_fleet, key, v_now from jsonb_each(a_said -> 'pauses')
        where value -> 'reason' is null order by key
        on conflict (fleet, task) do update set mark = greatest(m.mark, v_now), failures = 0;
    end if;

    -- With "ended is null", the planner would read every open run.
    return query
        update tpoold_runs set lease_until = v_later + a_lease
        where id = any (v_said.held) and host = a_host and result is null and lease_until > v_now
        returning case when replaced then 'replaced' else 'renewed' end, id, '', '';

    if v_said.flows <> '{}' then
        return query
            update tpoold_runs set lease_until = v_later + a_lease
            where fleet = a_fleet and ended is null and host = a_host and run = any (v_said.flows)
              and (lease_until > v_now or tpoold_has_steps(id))
            returning case when replaced then 'flow_replaced' else 'flow_renewed' end, run, '', '';
    end if;

    select * into strict v_fleet from tpoold_fleets where fleet = a_fleet;
    if v_fleet.epoch <> v_said.epoch then
        -- The same for a pause that has ended by itself, before this host takes up new duties.
        insert into tpoold_marks as m (fleet, task, mark)
        select a_fleet, task, until - 1
        from tpoold_pauses p, lateral (select (pause -> 'until')::bigint) u(until)
        where fleet = a_fleet and until between 1 and v_now
          and not exists (select from tpoold_marks
                          where fleet = a_fleet and task = p.task and mark >= until - 1)
        order by task
        on conflict (fleet, task) do update set mark = greatest(m.mark, excluded.mark);

        v_said.since := 0;
        return query select 'epoch', v_fleet.epoch, '', '';
        return query
            select 'duty', rank::bigint, task,
                case when rank = 2 or (select weight from tpoold_offers
                                       where fleet = a_fleet and task = o.task and zone = o.zone
                                         and weight > o.weight
                                       order by weight limit 1) is null then 'last' else '' end
            from tpoold_offers o where fleet = a_fleet and host = a_host and rank is not null;
        return query
            select 'other_zone', 0::bigint, task, other.host from tpoold_offers o
            cross join lateral ((select host from tpoold_offers where fleet = a_fleet
                                   and task = o.task and zone < o.zone order by zone limit 1)
                                union all
                                (select host from tpoold_offers where fleet = a_fleet
                                   and task = o.task and zone > o.zone order by zone limit 1)) other
            where fleet = a_fleet and o.host = a_host and rank = 0 limit 1;
        return query select 'pause', 0::bigint, task, pause::text from tpoold_pauses
                     where fleet = a_fleet;
    end if;
    return query
        select 'succeeded', greatest(v_now - last_success, 0), task, ''
        from (select task, v_said.since from tpoold_offers
              where fleet = a_fleet and host = a_host and rank is not null
              union all select unnest(v_said.alerts), 0) t(task, since)
        cross join lateral (select last_success from tpoold_marks
                            where fleet = a_fleet and task = t.task limit 1) m
        where last_success between since + 1 and v_later + 1000000;

    delete from tpoold_notices where id = any (v_said.logged);
    return query
        select 'notice', id, '', notice::text from tpoold_notices
        where id > 0 and fleet = a_fleet and reporter = a_host order by id limit 1000;
    return query
        select 'untidy', 0::bigint, '', '' where abs(v_now - v_fleet.tidied) >= a_lease / 6;
end $$;

-- Only a wrong clock can have written a later end than this for a host's lease.
create or replace function tpoold_longest_lease(a_fleet text, a_host text, a_later bigint)
returns bigint language sql stable as $$
    select a_later + 1000000 + coalesce((select nullif(lease, 0) from tpoold_hosts
                                         where fleet = a_fleet and host = a_host), 3600000000)
$$;

-- Undoes what a clock that was ahead has written.
create or replace function tpoold_bring_forward(a_fleet text, a_later bigint) returns void
language plpgsql as $$
begin
    update tpoold_hosts set last_seen = a_later
    where fleet = a_fleet and host = any (array(
        select host from tpoold_hosts where fleet = a_fleet and last_seen > a_later + 5000000
        for update skip locked));
    update tpoold_runs set lease_until = tpoold_longest_lease(a_fleet, host, a_later)
    where id = any (array(select id from tpoold_runs where fleet = a_fleet and ended is null
                            and lease_until > tpoold_longest_lease(a_fleet, host, a_later)
                          for update skip locked));
    update tpoold_taken set lease_until = tpoold_longest_lease(a_fleet, host, a_later)
    where id > 0 and fleet = a_fleet and lease_until > tpoold_longest_lease(a_fleet, host, a_later);
end $$;

-- Ids are in the order of starts, so the search ends at the first run that is recent.
create or replace function tpoold_prune_runs(a_before bigint, a_now bigint) returns void
language plpgsql as $$
declare
    v_ids bigint[] := '{}';
    r record;
begin
    for r in select id, started, ended from tpoold_runs order by id limit 50000 loop
        exit when r.started between a_before and a_now;
        if r.ended < a_before then
            v_ids := v_ids || r.id;
        end if;
    end loop;
    delete from tpoold_runs
    where id = any (array(select id from tpoold_runs where id = any (v_ids) for update skip locked));
end $$;

-- Ends the runs whose leases have run out, hands on the duties of hosts that have gone, and prunes.
-- One host does this in each beat.
create or replace function tpoold_tidy(a_fleet text, a_host text, a_lease bigint, a_clock bigint)
returns void language plpgsql as $$
declare
    v_now bigint := tpoold_earlier(a_clock);
    v_forgotten bigint := v_now - 7 * 86400 * 1000000::bigint;
    v_gone record;
begin
    perform tpoold_lock_queue(a_fleet);
    update tpoold_fleets set tidied = v_now
    where fleet = a_fleet and abs(v_now - tidied) >= a_lease / 6;
    if not found then
        return;
    end if;
    perform tpoold_bring_forward(a_fleet, tpoold_later(a_clock));

    perform from tpoold_marks where fleet = a_fleet and task = any (array(
        select task from tpoold_runs where fleet = a_fleet and ended is null and lease_until <= v_now))
    order by task for update;
    for v_gone in
        update tpoold_runs set ended = lease_until, result = 'lost'
        where id = any (array(select id from tpoold_runs
                              where fleet = a_fleet and ended is null and lease_until <= v_now
                                and not tpoold_has_steps(id) for update skip locked))
        returning task, jsonb_build_object('host', host, 'due', due) as loss
    loop
        perform tpoold_count_failure(a_fleet, a_host, v_gone.task, v_gone.loss);
    end loop;
    for v_gone in
        select host, jsonb_agg(jsonb_build_object(
            'id', id, 'attempt', attempt, 'result', 'lost',
            'detail', jsonb_build_object('text', 'its lease ran out', 'started', started))) as ends
        from tpoold_taken where id > 0 and fleet = a_fleet and lease_until <= v_now group by host
    loop
        perform tpoold_end_taken(a_fleet, v_gone.host, v_now, v_gone.ends);
        insert into tpoold_notices (fleet, reporter, notice)
        values (a_fleet, a_host, jsonb_build_object('host', v_gone.host,
                                                    'count', jsonb_array_length(v_gone.ends)));
    end loop;
    with handed as (
        update tpoold_notices set reporter = a_host
        where id = any (array(select id from tpoold_notices
                              where id > 0 and fleet = a_fleet
                                and not tpoold_is_up(a_fleet, reporter, v_now)
                              for update skip locked))
        returning submission)
    update tpoold_submissions set alerted_by = a_host
    where id = any (array(select submission from handed)) and alerted_by is not null;

    -- Room under fleet_max can also come from a lease or a place in line that has run out.
    perform tpoold_offer_work(a_fleet, pool)
    from (select distinct unnest(pools) from tpoold_hosts where fleet = a_fleet) p(pool);

    for v_gone in
        select host from tpoold_hosts
        where fleet = a_fleet and last_seen + lease <= v_now and is_offering is not false
        limit 5 for update skip locked
    loop
        perform tpoold_update_offers(a_fleet, v_gone.host, false);
    end loop;
    delete from tpoold_hosts where fleet = a_fleet and host = any (array(
        select host from tpoold_hosts
        where fleet = a_fleet and not is_offering and not is_drained
          and (lease = 0 or last_seen < v_forgotten) for update skip locked));
    perform tpoold_prune_runs(v_forgotten, v_now);
    perform tpoold_prune_submissions(a_fleet, v_forgotten);
    perform tpoold_notify(a_fleet, 'h' || a_host) from tpoold_notices
    where id > 0 and fleet = a_fleet and reporter = a_host limit 1;
end $$;

-- For each task, with true for a recovery: whether this host is the one to tell of its alert. The
-- first to ask is, until the task succeeds or that host is gone.
create or replace function tpoold_claim_alerts(a_fleet text, a_host text, a_lease bigint,
                                               a_clock bigint, a_alerts jsonb)
returns table (o_task text) language sql as $$
    insert into tpoold_alerts as a
    select a_fleet, key, a_host, tpoold_earlier(a_clock), value = 'false'
    from jsonb_each(a_alerts) order by key
    on conflict (fleet, task) do update
    set host = a_host, told = excluded.told, is_open = excluded.is_open
    where a.host = a_host
       or (a.is_open and not tpoold_is_up(a_fleet, a.host, excluded.told))
       or (excluded.is_open and (not a.is_open or a.told < (
               select last_success from tpoold_marks where fleet = a_fleet and task = a.task)))
    returning task
$$;
