-- What tpoolctl asks of the fleet. Each takes the fleet and an object, and returns an object, which
-- has `error` and `message` if it refuses. Each may be called again after a call that had no answer.

create or replace function tpoold_refusal(a_error text, a_message text) returns jsonb language sql
as $$ select jsonb_build_object('error', a_error, 'message', a_message) $$;

create or replace function tpoold_no_such_run(a_id bigint) returns jsonb language sql as $$
    select tpoold_refusal('not_found',
                          format('there is no run %s, or the fleet no longer has it', a_id))
$$;

create or replace function tpoold_report(a_fleet text, a jsonb) returns jsonb language sql as $$
    select jsonb_strip_nulls(jsonb_build_object('fleet', a_fleet, 'host', a -> 'host',
        'hosts', (select coalesce(jsonb_agg(h), '[]') from (
            select host, version, last_seen as last_seen_usec, pools, is_drained as drained,
                case when last_seen + lease <= tpoold_now() then 'gone'
                     when not is_drained then 'up'
                     when running > 0 then 'draining' else 'drained' end as state,
                coalesce(running, 0) as running
            from tpoold_hosts left join (
                select host, count(*) as running from (
                    select host from tpoold_runs where fleet = a_fleet and ended is null
                    union all select host from tpoold_taken where id > 0 and fleet = a_fleet) r
                group by host) busy using (host)
            where fleet = a_fleet and (lease > 0 or is_drained) order by host) h),
        'runs', (select coalesce(jsonb_agg(r), '[]') from (
            select task, host, run, nullif(due, 0) as scheduled_usec, started as started_usec,
                ended - started as duration_usec, coalesce(result, 'running') as result
            from tpoold_runs where fleet = a_fleet and task = coalesce(a ->> 'task', task)
            order by id desc limit (a ->> 'limit')::bigint) r)))
$$;

create or replace function tpoold_drain(a_fleet text, a jsonb) returns jsonb language plpgsql as $$
declare
    v_host text := coalesce(a ->> 'name', a ->> 'host');
    v_drains boolean := a -> 'drained';
begin
    perform tpoold_lock_queue(a_fleet);
    if not exists (select from tpoold_hosts where fleet = a_fleet and host = v_host) then
        return tpoold_refusal('not_found', format('the fleet has no host "%s"', v_host));
    end if;
    update tpoold_hosts set is_drained = v_drains
    where fleet = a_fleet and host = v_host and is_drained <> v_drains;
    perform tpoold_notify(a_fleet, 'h' || v_host) where found;
    return (select h from jsonb_array_elements(tpoold_report(a_fleet, '{"limit": 0}') -> 'hosts') h
            where h ->> 'host' = v_host
            union all select jsonb_build_object('host', v_host, 'running', 0) limit 1);
end $$;

create or replace function tpoold_has_pool(a_fleet text, a_pool text) returns boolean language sql
stable as 'select exists (select from tpoold_hosts where fleet = a_fleet and a_pool = any (pools))';

-- A submission is begun, filled a page at a time, and then accepted. Until then nothing sees it.
create or replace function tpoold_begin_submission(a_fleet text, a jsonb) returns jsonb
language plpgsql as $$
declare
    s tpoold_submissions := jsonb_populate_record(null::tpoold_submissions, a - 'env' - 'directory');
    v_awaited bigint;
    v_of bigint;
begin
    if not (a -> 'is_declared')::boolean and not tpoold_has_pool(a_fleet, s.pool) then
        return tpoold_refusal('refused', format('there is no pool named "%s"', s.pool));
    end if;
    foreach v_awaited in array s.after loop
        v_of := (tpoold_submission_of(a_fleet, v_awaited)).id;
        if v_of is null then
            return tpoold_no_such_run(v_awaited);
        elsif not tpoold_has_succeeded(v_of, v_awaited) then
            return tpoold_refusal('refused',
                                  format('nothing was submitted: %s did not succeed', v_awaited));
        end if;
    end loop;

    perform pg_advisory_xact_lock(hashtext('tpoold_ids'));
    s.id := nextval('tpoold_ids');
    s.last_run := setval('tpoold_ids', s.id + (a -> 'batch_size')::bigint);
    s.fleet := a_fleet;
    s.directory := decode(a ->> 'directory', 'base64');
    s.env := decode(a ->> 'env', 'base64');
    s.is_accepted := false;
    s.unfinished := 0;
    s.failed := 0;
    s.idle_since := tpoold_now();
    insert into tpoold_submissions select s.*;
    return jsonb_build_object('id', s.id);
end $$;

create or replace function tpoold_add_commands(a_fleet text, a jsonb) returns jsonb language sql
as $$
    insert into tpoold_commands
    select (a -> 'first')::bigint + n - 1, decode(command, 'base64')
    from jsonb_array_elements_text(a -> 'commands') with ordinality c(command, n)
    on conflict do nothing;
    select '{}'::jsonb;
$$;

-- Has the submission's waiting runs wait for what it names in --after.
create or replace function tpoold_await(s tpoold_submissions) returns void language sql as $$
    insert into tpoold_afters
    select s.id, awaited, (tpoold_submission_of(s.fleet, awaited)).id, true
    from unnest(s.after) awaited where (tpoold_submission_of(s.fleet, awaited)).id is not null
    on conflict do nothing;
    update tpoold_queue set is_held = true
    where last_run between s.id and s.last_run and exists (select from tpoold_afters
                                                           where submission = s.id);
    select tpoold_follow_ends(tpoold_now());
$$;

create or replace function tpoold_accept_submission(a_fleet text, a jsonb) returns jsonb
language plpgsql as $$
declare
    s tpoold_submissions;
begin
    perform tpoold_lock_queue(a_fleet);
    update tpoold_submissions
    set is_accepted = true, idle_since = null, unfinished = greatest(last_run - id, 1)
    where id = (a -> 'run')::bigint and not is_accepted returning * into s;
    if found then
        perform tpoold_enqueue(s, least(s.id + 1, s.last_run), s.last_run, 1, 0,
                               (a -> 'not_before')::bigint, false);
        perform tpoold_await(s) where s.after <> '{}';
    elsif (tpoold_submission_of(a_fleet, (a -> 'run')::bigint)).id is null then
        return tpoold_refusal('refused', 'nothing was submitted: the database has forgotten it');
    end if;
    return '{}';
end $$;

-- Cancels a run, a batch, or a page of a pool's submissions: the newest `before` an id, so that none
-- is skipped for what it waits for.
create or replace function tpoold_cancel(a_fleet text, a jsonb) returns jsonb language plpgsql as $$
declare
    v_id bigint := a -> 'run';
    v_count bigint := 0;
    v_rows integer := 0;
    s tpoold_submissions;
begin
    perform tpoold_lock_queue(a_fleet);
    for s in
        select * from tpoold_submission_of(a_fleet, v_id) where id is not null
        union all
        (select * from tpoold_submissions
         where v_id is null and idle_since is null and fleet = a_fleet and pool = a ->> 'pool'
           and id < coalesce((a -> 'before')::bigint, 9223372036854775807)
         order by idle_since desc, id desc limit 500)
    loop
        v_count := v_count + tpoold_cancel_span(
            s, coalesce(v_id, s.id), coalesce(nullif(v_id, s.id), s.last_run), 'cancelled',
            'cancelled by ' || (a ->> 'origin'), tpoold_now());
        v_rows := v_rows + 1;
    end loop;
    perform tpoold_follow_ends(tpoold_now());
    return jsonb_build_object('count', v_count, 'more', v_rows = 500, 'before', s.id,
                              'has_pool', tpoold_has_pool(a_fleet, a ->> 'pool'));
end $$;

-- Queues a page of failed runs again: of those that had ended by the serial number `until`, which
-- the first call leaves out.
create or replace function tpoold_retry(a_fleet text, a jsonb) returns jsonb language plpgsql as $$
declare
    v_id bigint := a -> 'run';
    v_until bigint := a -> 'until';
    v_count bigint := 0;
    v_rows integer := 0;
    s tpoold_submissions;
    e tpoold_ends;
begin
    perform tpoold_lock_queue(a_fleet);
    s := tpoold_submission_of(a_fleet, v_id);
    if s.id is null then
        return tpoold_no_such_run(v_id);
    end if;
    v_until := coalesce(v_until, (select max(serial) from tpoold_ends where submission = s.id), 0);
    for e in
        select * from (
            select * from tpoold_ends
            where v_id = s.id and submission = s.id and serial > coalesce((a -> 'from')::bigint, 0)
            union all select * from tpoold_ends_of(s.id, v_id) where v_id <> s.id) ends
        where is_last and result <> 'ok' and serial <= v_until order by serial limit 2000
    loop
        if v_id <> s.id then
            insert into tpoold_ends (first_run, last_run, submission, fleet, attempt, ended, result,
                                     is_last, detail)
            select f, l, s.id, a_fleet, e.attempt, e.ended, e.result, true, e.detail
            from (values (e.first_run, v_id - 1), (v_id + 1, e.last_run)) span(f, l) where f <= l;
            e.first_run := v_id;
            e.last_run := v_id;
        end if;
        update tpoold_ends set is_last = false, first_run = e.first_run, last_run = e.last_run
        where serial = e.serial;
        perform tpoold_enqueue(s, e.first_run, e.last_run, e.attempt + 1, 0, 0, false);
        v_count := v_count + e.last_run - e.first_run + 1;
        v_rows := v_rows + 1;
        a := a || jsonb_build_object('from', e.serial);
    end loop;
    if v_count > 0 then
        perform tpoold_count_ends(s.id, -v_count, -v_count, tpoold_now());
        perform tpoold_await(s);
    end if;
    return jsonb_build_object('count', v_count, 'until', v_until, 'from', a -> 'from',
        'more', v_rows = 2000, 'is_batch', v_id = s.id and s.last_run > s.id,
        'has_succeeded', tpoold_has_succeeded(s.id, v_id));
end $$;

create or replace function tpoold_describe_end(e tpoold_ends, a_with_output boolean) returns jsonb
language sql stable as $$
    select jsonb_build_object('serial', e.serial, 'run', e.first_run,
        'count', e.last_run - e.first_run + 1, 'batch', case when last_run > id then id end,
        'pool', pool, 'origin', origin, 'name', name, 'scheduled', scheduled, 'attempt', e.attempt,
        'host', e.host, 'ended', e.ended, 'result', e.result, 'is_last', e.is_last,
        'retry_in', e.retry_in, 'detail', e.detail,
        'command', (select encode(command, 'base64') from tpoold_commands where id = e.first_run),
        'output', case when a_with_output then encode(e.output, 'base64') end)
    from tpoold_submissions where id = e.submission
$$;

-- How a run or a batch stands, and its ends after the serial number `from`: with `output` all that
-- printed or failed, and without it those that failed. A lone run's are all told.
create or replace function tpoold_progress(a_fleet text, a jsonb) returns jsonb language plpgsql
stable as $$
declare
    v_id bigint := a -> 'run';
    v_from bigint := a -> 'from';
    v_output boolean := a -> 'output';
    s tpoold_submissions := tpoold_submission_of(a_fleet, v_id);
    v_until bigint := coalesce((select max(serial) from tpoold_ends where submission = s.id), 0);
    v_ends jsonb;
begin
    if s.id is null then
        return tpoold_no_such_run(v_id);
    elsif v_id <> s.id or s.id = s.last_run then
        return (select jsonb_build_object(
                    'until', v_until, 'unfinished', 1 - count(*) filter (where is_last),
                    'last', jsonb_agg(tpoold_describe_end(e, false)) filter (where is_last) -> 0,
                    'ends', jsonb_agg(tpoold_describe_end(e, v_output) order by serial)
                        filter (where serial > coalesce(v_from, 0)))
                from tpoold_ends_of(s.id, v_id) e);
    end if;

    select jsonb_agg(tpoold_describe_end(e, v_output) order by (e).serial) into v_ends
    from (select e from tpoold_ends e
          where submission = s.id and serial > coalesce(v_from, 0)
            and (result <> 'ok' or v_output and output is not null)
          order by serial limit 500) page;
    if jsonb_array_length(v_ends) = 500 then
        return jsonb_build_object('until', v_ends -> -1 -> 'serial', 'more', true, 'ends', v_ends);
    end if;
    return jsonb_build_object('until', v_until, 'ends', v_ends, 'runs', s.last_run - s.id,
        'unfinished', s.unfinished, 'failed', s.failed,
        'failures', case when s.unfinished = 0 and s.failed > 0 then
            (select jsonb_object_agg(result, runs) from (
                select result, sum(last_run - first_run + 1) as runs from tpoold_ends
                where submission = s.id and is_last and result <> 'ok' group by result) r) end);
end $$;

-- The page of an attempt's output that has the `position`, or else the next, if there is one.
create or replace function tpoold_output_page(a_fleet text, a jsonb) returns jsonb language sql
stable as $$
    select coalesce((select jsonb_build_object('start', start, 'chunks', chunks,
                                               'output', encode(output, 'base64'))
                     from tpoold_output
                     where run = (a -> 'run')::bigint and attempt = (a -> 'attempt')::integer
                       and start + length(output) > (a -> 'position')::bigint
                     order by start limit 1), '{}')
$$;

-- A page of ends, newest first, from before the serial number `before`.
create or replace function tpoold_history(a_fleet text, a jsonb) returns jsonb language plpgsql
stable as $$
declare
    v_id bigint := a -> 'run';
    v_before bigint := coalesce((a -> 'before')::bigint, 9223372036854775807);
    v_limit bigint := a -> 'limit';
    v_failed boolean := a -> 'failed';
    s tpoold_submissions := tpoold_submission_of(a_fleet, v_id);
    v_ends tpoold_ends[];
begin
    if v_id is not null and s.id is null then
        return tpoold_no_such_run(v_id);
    elsif v_id = s.id then
        v_ends := array(select e from tpoold_ends e where submission = s.id and serial < v_before
                          and (not v_failed or result not in ('ok', 'cancelled', 'skipped'))
                        order by serial desc limit v_limit);
    elsif v_id is not null then
        v_ends := array(select e from tpoold_ends_of(s.id, v_id) e where serial < v_before
                          and (not v_failed or result not in ('ok', 'cancelled', 'skipped'))
                        order by serial desc limit v_limit);
    elsif v_failed then
        v_ends := array(select e from tpoold_ends e where fleet = a_fleet and serial < v_before
                          and result <> 'ok' and result not in ('cancelled', 'skipped')
                        order by serial desc limit v_limit);
    else
        v_ends := array(select e from tpoold_ends e where fleet = a_fleet and serial < v_before
                        order by serial desc limit v_limit);
    end if;
    return jsonb_build_object('ends', (
        select jsonb_agg(tpoold_describe_end(e, false) order by serial desc) from unnest(v_ends) e
        where ended >= (a -> 'since')::bigint));
end $$;

-- The unfinished runs: those that hosts have, and then those that wait.
create or replace function tpoold_unfinished(a_fleet text, a jsonb) returns jsonb language sql
stable as $$
    select jsonb_build_object('runs', jsonb_agg(run order by part, id)) from (
        select part, r.id, jsonb_build_object('run', r.id, 'host', host, 'state', state,
            'attempt', attempt, 'started_usec', started, 'not_before_usec', not_before,
            'batch', case when s.last_run > s.id then s.id end, 'pool', s.pool,
            'priority', s.priority, 'scheduled_usec', s.scheduled, 'origin', s.origin,
            'name', s.name,
            'command', (select encode(command, 'base64') from tpoold_commands where id = r.id))
            as run
        from ((select 1 as part, id, submission, host, attempt, started, null::bigint as not_before,
                   case when is_cancelled then 'stopping' else 'running' end as state
               from tpoold_taken where id > 0 and fleet = a_fleet)
              union all
              (select 2, generate_series(first_run, last_run), submission, null, attempt, null,
                   nullif(not_before, 0),
                   case when is_held then 'after' when not_before > tpoold_now() then 'delayed'
                        else 'queued' end
               from (select * from tpoold_queue where fleet = a_fleet order by last_run) spans
               limit (a -> 'limit')::bigint)) r
        cross join lateral (select * from tpoold_submissions where id = r.submission limit 1) s
    ) runs
$$;

-- By pool: how many submitted runs wait, and how many the hosts have.
create or replace function tpoold_pools(a_fleet text, a jsonb) returns jsonb language sql stable
as $$
    select jsonb_build_object('pools', jsonb_object_agg(pool, jsonb_build_object(
        'fleet_active', running, 'fleet_queued', unfinished - running)))
    from (select pool, sum(unfinished) as unfinished,
              (select count(*) from tpoold_taken t
               where id > 0 and fleet = a_fleet and t.pool = s.pool) as running
          from tpoold_submissions s where idle_since is null and fleet = a_fleet group by pool) p
$$;
