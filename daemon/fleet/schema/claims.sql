-- Claims on the runs of configured tasks.

-- Null if the claim may have its locks and a place under fleet_max. Otherwise it is put in line,
-- and this is how long it should wait before it asks again.
create or replace function tpoold_wait_in_line(a_fleet text, a_host text, a_now bigint,
                                               a_run bigint, a_pool text, a_fleet_max integer,
                                               a_locks text[], a_shared text[])
returns bigint language plpgsql as $$
declare
    v_turn bigint;
    v_ahead bigint;
    v_is_locked boolean;
begin
    delete from tpoold_waiters where fleet = a_fleet and until not between a_now and a_now + 9000000;
    select turn into v_turn from tpoold_waiters
    where fleet = a_fleet and host = a_host and run = a_run;

    select count(*) into v_ahead from tpoold_waiters
    where fleet = a_fleet and (turn < v_turn or v_turn is null)
      and (locks && (a_locks || a_shared) or shared_locks && a_locks);
    v_is_locked := v_ahead > 0 or exists (
        select from tpoold_runs
        where fleet = a_fleet and ended is null and lease_until > a_now
          and (locks && (a_locks || a_shared) or shared_locks && a_locks));
    if not v_is_locked then
        select count(*) into v_ahead from tpoold_waiters
        where fleet = a_fleet and (turn < v_turn or v_turn is null) and pool = a_pool;
        if a_pool is null or tpoold_running(a_fleet, a_pool, a_now) + v_ahead < a_fleet_max then
            delete from tpoold_waiters where fleet = a_fleet and host = a_host and run = a_run;
            perform tpoold_wake_waiters(a_fleet) where found;
            return null;
        end if;
    end if;

    insert into tpoold_waiters (fleet, host, run, until, pool, locks, shared_locks)
    values (a_fleet, a_host, a_run, a_now + 3000000, case when not v_is_locked then a_pool end,
            a_locks, a_shared)
    on conflict (fleet, host, run) do update set until = excluded.until, pool = excluded.pool;
    return 1000000;
end $$;

-- For a claim that is no longer waiting for its locks or fleet_max, and would hold up those behind it.
create or replace function tpoold_leave_line(a_fleet text, a_host text, a_run bigint) returns bigint
language plpgsql as $$
declare
    v_pool text;
begin
    delete from tpoold_waiters where fleet = a_fleet and host = a_host and run = a_run
    returning pool into v_pool;
    if found then
        perform tpoold_wake_waiters(a_fleet), tpoold_offer_work(a_fleet, v_pool);
    end if;
    return null;
end $$;

-- Has the hosts of a task's runs stop them. Returns how long to wait for that.
create or replace function tpoold_replace(a_fleet text, a_task text) returns bigint
language plpgsql as $$
declare
    v_host text;
begin
    for v_host in
        update tpoold_runs set replaced = true
        where id = any (array(select id from tpoold_runs
                              where fleet = a_fleet and task = a_task and ended is null
                                and not replaced for update skip locked))
        returning host
    loop
        perform tpoold_notify(a_fleet, 'h' || v_host);
    end loop;
    return 250000;
end $$;

-- Decides claims that cannot be in each other's way. Their marks are locked.
-- number is the lease's id if a claim is won, and otherwise how long to wait, if that is known.
create or replace function tpoold_decide(a_fleet text, a_host text, a_lease bigint, a_clock bigint,
                                         a_request bigint, a_claims jsonb)
returns table (o_run bigint, o_verdict text, o_number bigint, o_host text, o_failures integer)
language plpgsql as $$
declare
    v_now bigint := tpoold_earlier(a_clock);
    v_later bigint := tpoold_later(a_clock);
    v_reached bigint := tpoold_earlier(a_clock + 1000000); -- a_clock is as old as the request
    v_wrong bigint := v_later + 5000000;                   -- only a wrong clock wrote a later time
begin
    return query
    with seen as materialized (
        select c.*, m.mark, m.last_ended, m.failures, busy.host as busy_host,
            busy.lease_until as busy_until,
            coalesce(busy.lease_until > v_now or tpoold_has_steps(busy.id), false) as is_busy,
            case when m.skip_until <= v_reached then m.skip_until else 0 end as skip_until,
            -- The second is the same time of day again, for a task that has changed zones.
            case when c.due between 1 and m.mark or c.due + c.utc_offset = m.mark + m.utc_offset then
                (select host from tpoold_runs where fleet = a_fleet and task = c.task
                   and due = least(c.due, m.mark) limit 1) end as owner
        from jsonb_to_recordset(a_claims) c(task text, run bigint, due bigint, utc_offset bigint,
                                            overlap text, pool text, fleet_max integer,
                                            locks text[], shared_locks text[])
        cross join lateral (select * from tpoold_marks
                            where fleet = a_fleet and task = c.task limit 1) m
        left join lateral (select id, host, lease_until from tpoold_runs
                           where fleet = a_fleet and task = c.task and ended is null
                             and c.overlap <> 'allow'
                           order by lease_until desc limit 1) busy on true
    ), judged as materialized (
        select *, case
            when owner is not null then 'taken'
            when due between 1 and mark and mark < v_wrong then 'superseded'
            when due > v_reached then 'early'
            when is_busy and overlap <> 'skip' then 'busy'
            when is_busy or (overlap = 'wait' and due between 1 and skip_until) then 'overlapped'
            else 'won' end as verdict
        from seen
    ), lined_up as materialized (
        select *, case
            when verdict = 'won' and num_nonnulls(pool, locks, shared_locks) > 0 then
                tpoold_wait_in_line(a_fleet, a_host, v_now, run, pool, fleet_max, locks,
                                    shared_locks)
            when verdict = 'busy' and overlap = 'replace' then tpoold_replace(a_fleet, task)
            when num_nonnulls(pool, locks, shared_locks) > 0 then
                tpoold_leave_line(a_fleet, a_host, run)
            end as wait
        from judged
    ), decided as materialized (
        select *, nextval('tpoold_runs_id_seq') as id from lined_up
        where verdict in ('won', 'overlapped') and wait is null
    ), marked as (
        insert into tpoold_marks (fleet, task, mark, utc_offset, skip_until)
        select a_fleet, task, due, utc_offset, case when verdict = 'won'
            then least(greatest(last_ended, busy_until), v_now) else skip_until end
        from decided where due > 0
        on conflict (fleet, task) do update
        set mark = excluded.mark, utc_offset = excluded.utc_offset, skip_until = excluded.skip_until
    ), recorded as (
        insert into tpoold_runs (id, fleet, task, due, host, run, started, lease_until, ended,
                                 result, request, mark_before, pool, locks, shared_locks)
        overriding system value
        select id, a_fleet, task, due, a_host, run, v_now, v_later + a_lease,
            case when verdict <> 'won' then v_now end, case when verdict <> 'won' then 'skipped' end,
            a_request, mark, pool, locks, shared_locks
        from decided
    )
    select run, verdict, id, busy_host, failures from decided
    union all
    select run, case when wait is null then verdict else 'busy' end,
        case when verdict = 'early' then due - v_reached else wait end, owner, failures
    from lined_up where verdict not in ('won', 'overlapped') or wait is not null;
end $$;

-- Takes back claims whose runs never started, so that their due times can be claimed again.
create or replace function tpoold_take_back(a_ids bigint[]) returns void language plpgsql as $$
declare
    r tpoold_runs;
begin
    for r in with gone as (delete from tpoold_runs where id = any (a_ids) returning *)
             select * from gone where due > 0 order by id desc
    loop
        update tpoold_marks set mark = r.mark_before, skip_until = least(skip_until, r.due - 1)
        where fleet = r.fleet and task = r.task and mark = r.due;
    end loop;
end $$;

-- Counts a run that has failed. If it is lost, this host is to act on that, and no other will: so
-- call this only for a run that had not ended. The task's mark is locked.
create or replace function tpoold_count_failure(a_fleet text, a_host text, a_task text,
                                                a_loss jsonb)
returns void language plpgsql as $$
declare
    v_failures integer;
begin
    update tpoold_marks set failures = failures + 1 where fleet = a_fleet and task = a_task
    returning failures into v_failures;
    if a_loss is not null then
        insert into tpoold_notices (fleet, reporter, notice)
        values (a_fleet, a_host,
                a_loss || jsonb_build_object('task', a_task, 'failures', v_failures));
        perform tpoold_notify(a_fleet, 'h' || a_host);
    end if;
end $$;

-- A host's releases, and then its claims, of which no two are for one task. A release has a lease
-- and a result. One for a run that never started has no result; if the claim had no answer, it has
-- the request, task and due time in place of the lease. One for a run that has failed for good names
-- the task that `failed`, with a `loss` if it comes late. A flow's first run that `stays` gives up
-- all but its task's turn, until a release names the `flow`. Releases may be sent again.
create or replace function tpoold_exchange_claims(a_fleet text, a_host text, a_lease bigint,
                                                  a_clock bigint, a_request bigint,
                                                  a_releases jsonb, a_claims jsonb)
returns table (o_run bigint, o_verdict text, o_number bigint, o_host text, o_failures integer)
language plpgsql as $$
declare
    v_now bigint := tpoold_earlier(a_clock);
    v_limited jsonb := jsonb_path_query_array(a_claims, '$[*] ? (@.is_limited == true)');
    v_stays bigint[] := array(select jsonb_path_query(a_releases, '$[*].stays')::bigint);
    v_claim jsonb;
    v_ended bigint[];
    v_results jsonb;
    v_unstarted bigint[];
    v_pools text[];
begin
    if v_limited <> '[]' then
        perform tpoold_lock_queue(a_fleet);
    end if;
    select array_agg(lease) filter (where result is not null),
        jsonb_object_agg(lease, result) filter (where result is not null),
        array_agg(coalesce(lease, (select id from tpoold_runs
                                   where fleet = a_fleet and task = x.task and due = x.due
                                     and host = a_host and request = x.request)))
            filter (where result is null)
    into v_ended, v_results, v_unstarted
    from (select case when flow is null then lease else
                  coalesce((select id from tpoold_runs where fleet = a_fleet and ended is null
                              and host = a_host and run = flow limit 1), 0) end as lease,
              result, request, task, due
          from jsonb_to_recordset(a_releases) x(lease bigint, flow bigint, result text,
                                                request bigint, task text, due bigint)) x;

    perform tpoold_lock_marks(a_fleet, array(
        select jsonb_array_elements(a_claims) ->> 'task' union all
        select jsonb_path_query(v_limited, '$[*].flow.task') #>> '{}' union all
        select task from tpoold_runs where id = any (v_ended || v_unstarted || v_stays)));

    if v_stays <> '{}' then
        with succeeded as (
            update tpoold_runs set pool = null, locks = null, shared_locks = null
            where id = any (v_stays) returning task)
        update tpoold_marks set failures = 0, last_success = v_now
        where fleet = a_fleet and task = any (array(select task from succeeded));
    end if;
    if a_releases @? '$[*].failed' then
        perform tpoold_count_failure(a_fleet, a_host, failed, loss)
        from jsonb_to_recordset(a_releases) x(lease bigint, failed text, loss jsonb)
        where failed is not null and (select result from tpoold_runs where id = x.lease) is null;
    end if;
    if v_unstarted is not null then
        perform tpoold_take_back(v_unstarted);
    end if;
    if v_ended is not null then
        -- A run that was given up as lost may yet turn out to have ended.
        with released as (
            update tpoold_runs set ended = v_now, result = v_results ->> id::text
            where id = any (v_ended) and host = a_host and coalesce(result, 'lost') = 'lost'
            returning task, lease_until, result, pool, locks, shared_locks
        ), marked as (
            insert into tpoold_marks as m (fleet, task, last_ended, last_success)
            select a_fleet, task, max(least(v_now, lease_until)),
                max(case when result = 'ok' then v_now else 0 end)
            from released group by task
            on conflict (fleet, task) do update
            set last_ended = greatest(least(m.last_ended, v_now), excluded.last_ended),
                last_success = coalesce(nullif(excluded.last_success, 0), m.last_success),
                failures = case when excluded.last_success = 0 then m.failures else 0 end
        )
        select array_agg(distinct pool) into v_pools from released
        where num_nonnulls(pool, locks, shared_locks) > 0;
        if v_pools is not null then
            perform tpoold_wake_waiters(a_fleet);
            perform tpoold_offer_work(a_fleet, unnest(v_pools));
        end if;
    end if;

    return query select * from tpoold_decide(
        a_fleet, a_host, a_lease, a_clock, a_request,
        jsonb_path_query_array(a_claims, '$[*] ? (!exists(@.is_limited))'));
    for v_claim in select jsonb_array_elements(v_limited) loop
        if v_claim ? 'flow'
           and tpoold_keep_turn(a_fleet, a_host, a_lease, a_clock, v_claim -> 'flow') is null then
            return query select (v_claim -> 'run')::bigint, 'busy', 0::bigint, '', 0;
            continue;
        end if;
        return query select * from tpoold_decide(a_fleet, a_host, a_lease, a_clock, a_request,
                                                 jsonb_build_array(v_claim));
    end loop;
end $$;

-- a_tasks has a name on each line.
create or replace function tpoold_marks_of(a_fleet text, a_host text, a_lease bigint,
                                           a_clock bigint, a_tasks text)
returns table (o_task text, o_mark bigint) language plpgsql as $$
begin
    return query
        select name, coalesce((select mark from tpoold_marks
                               where fleet = a_fleet and task = name), 0)
        from unnest(string_to_array(a_tasks, chr(10))) name;
end $$;
