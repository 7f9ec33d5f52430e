-- The queues of fleet pools. All that changes anything here runs under tpoold_lock_queue().

create or replace function tpoold_submission_of(a_fleet text, a_id bigint)
returns tpoold_submissions language sql stable as $$
    select * from (select * from tpoold_submissions where id <= a_id order by id desc limit 1) s
    where last_run >= a_id and fleet = a_fleet and is_accepted
$$;

-- The ends of one run's attempts.
create or replace function tpoold_ends_of(a_submission bigint, a_id bigint)
returns setof tpoold_ends language sql stable as $$
    select * from tpoold_ends where last_run = a_id
    union all
    select * from tpoold_ends
    where submission = a_submission and first_run < last_run and a_id between first_run and last_run - 1
$$;

-- Whether a run or a batch has succeeded; null while it yet may.
create or replace function tpoold_has_succeeded(a_submission bigint, a_id bigint) returns boolean
language sql stable as $$
    select case when a_id = a_submission then
        coalesce((select case when failed > 0 then false when unfinished = 0 then true end
                  from tpoold_submissions where id = a_id),
                 case when not exists (select from tpoold_submissions where id = a_id) then false end)
    else (select result = 'ok' from tpoold_ends_of(a_submission, a_id) where is_last limit 1) end
$$;

-- Wakes the hosts of a pool if it has a run that could start.
create or replace function tpoold_offer_work(a_fleet text, a_pool text) returns void
language plpgsql as $$
begin
    perform tpoold_notify(a_fleet, 'p' || a_pool) from tpoold_queue
    where fleet = a_fleet and pool = a_pool and not_before = 0 and not is_held limit 1;
end $$;

create or replace function tpoold_enqueue(s tpoold_submissions, a_first bigint, a_last bigint,
                                          a_attempt integer, a_failures integer,
                                          a_not_before bigint, a_is_held boolean)
returns void language plpgsql as $$
begin
    insert into tpoold_queue values (a_first, a_last, s.id, s.fleet, s.pool, s.priority, a_attempt,
                                     a_failures, a_not_before, a_is_held);
    perform tpoold_notify(s.fleet, 'p' || s.pool) where not a_is_held;
end $$;

-- Has a host raise the alert for a submission that has failed or, with no such end, end it.
create or replace function tpoold_tell(s tpoold_submissions, a_host text, a_end jsonb) returns void
language sql as $$
    insert into tpoold_notices (fleet, reporter, submission, notice)
    values (s.fleet, a_host, s.id, jsonb_build_object('submission', s.id, 'end', a_end));
    select tpoold_notify(s.fleet, 'h' || a_host);
$$;

-- Counts runs that have had their last end or, with negative numbers, are unfinished again.
create or replace function tpoold_count_ends(a_submission bigint, a_ended bigint, a_failed bigint,
                                             a_now bigint)
returns void language plpgsql as $$
declare
    s tpoold_submissions;
begin
    -- The environment is kept only for as long as a run may need it.
    update tpoold_submissions
    set unfinished = unfinished - a_ended, failed = failed + a_failed,
        idle_since = case when unfinished = a_ended then a_now end,
        env = case when unfinished > a_ended or failed + a_failed > 0 then env end
    where id = a_submission returning * into s;

    perform tpoold_notify(s.fleet, 'h' || s.step_host) where s.step is not null;
    if s.alerted_by is not null and s.unfinished = 0 and s.failed = 0 then
        update tpoold_submissions set alerted_by = null where id = s.id;
        perform tpoold_tell(s, s.alerted_by, null);
    end if;
    update tpoold_afters set is_stale = true
    where awaited_submission = s.id and (awaited <> s.id or s.failed > 0 or s.unfinished = 0);
    if s.fail_fast and a_failed > 0 and s.failed = a_failed and s.unfinished > 0 then
        perform tpoold_cancel_span(s, s.id, s.last_run, 'cancelled', 'cancelled by --fail-fast',
                                   a_now);
    end if;
end $$;

-- Ends the waiting runs from a_first to a_last, and has the others stopped. Returns how many.
create or replace function tpoold_cancel_span(s tpoold_submissions, a_first bigint, a_last bigint,
                                              a_result text, a_text text, a_now bigint)
returns bigint language plpgsql as $$
declare
    v_waiting bigint;
    v_running bigint;
    v_hosts text[];
    q tpoold_queue;
begin
    if a_first = a_last then
        select * into q from tpoold_queue where last_run >= a_last order by last_run limit 1;
        if q.first_run <= a_first then
            delete from tpoold_queue where last_run = q.last_run;
            perform tpoold_enqueue(s, f, l, q.attempt, q.failures, q.not_before, q.is_held)
            from (values (q.first_run, a_first - 1), (a_first, a_last), (a_last + 1, q.last_run))
                span(f, l) where f <= l;
        end if;
    end if;
    with gone as (
        delete from tpoold_queue where last_run between a_first and a_last returning *
    ), recorded as (
        insert into tpoold_ends (first_run, last_run, submission, fleet, attempt, ended, result,
                                 is_last, detail)
        select first_run, last_run, s.id, s.fleet, attempt, a_now, a_result, true,
            jsonb_build_object('text', a_text) from gone
    )
    select coalesce(sum(last_run - first_run + 1), 0) into v_waiting from gone;

    with stopped as (
        update tpoold_taken set is_cancelled = true where id between a_first and a_last
        returning host
    )
    select count(*), array_agg(distinct host) into v_running, v_hosts from stopped;
    perform tpoold_notify(s.fleet, 'h' || unnest(v_hosts));
    if v_waiting > 0 then
        perform tpoold_count_ends(s.id, v_waiting, v_waiting, a_now);
    end if;
    return v_waiting + v_running;
end $$;

-- Lets go, or skips, what waited for runs that have ended. A loop, since chains may be long.
create or replace function tpoold_follow_ends(a_now bigint) returns void language plpgsql as $$
declare
    a tpoold_afters;
    s tpoold_submissions;
begin
    loop
        select * into a from tpoold_afters where is_stale order by submission limit 1;
        exit when not found;
        select * into s from tpoold_submissions where id = a.submission;
        case tpoold_has_succeeded(a.awaited_submission, a.awaited)
        when true then
            delete from tpoold_afters where submission = s.id and awaited = a.awaited;
            continue when exists (select from tpoold_afters where submission = s.id);
            update tpoold_queue set is_held = false
            where last_run between s.id and s.last_run and is_held;
            perform tpoold_notify(s.fleet, 'p' || s.pool);
        when false then
            delete from tpoold_afters where submission = s.id;
            perform tpoold_cancel_span(s, s.id, s.last_run, 'skipped',
                                       format('it waited for %s, which did not succeed', a.awaited),
                                       a_now);
        else
            update tpoold_afters set is_stale = false
            where submission = s.id and awaited = a.awaited;
        end case;
    end loop;
end $$;

-- A host that was thought dead tells of runs after all. Unless one has gone again since, it is that
-- host's once more, for its true end to be recorded.
create or replace function tpoold_revive(a_host text, a_now bigint, a_ends jsonb) returns void
language plpgsql as $$
declare
    e tpoold_ends;
begin
    for e in
        select lost.* from jsonb_to_recordset(a_ends) x(id bigint, attempt integer, request bigint)
        cross join lateral (
            select * from tpoold_ends where last_run = x.id and attempt = x.attempt
            union all
            select * from tpoold_ends
            where result = 'lost' and request = x.request and last_run = coalesce(x.id, last_run)
        ) lost
        where lost.result = 'lost' and lost.host = a_host and lost.request is not null
    loop
        if not e.is_last then
            delete from tpoold_queue
            where last_run = e.last_run and attempt = e.attempt + 1 and failures > 0;
            continue when not found;
        end if;
        delete from tpoold_ends where serial = e.serial;
        continue when not found;
        perform tpoold_count_ends(e.submission, -1, -1, a_now) where e.is_last;
        insert into tpoold_taken
        select e.last_run, id, fleet, pool, e.attempt, e.failures, a_host, e.request, a_now, a_now,
            coalesce(e.detail -> 'is_cancelled' = 'true', false)
        from tpoold_submissions where id = e.submission;
    end loop;
end $$;

-- Each end has an id, an attempt and a result. One with a request instead gives back a run that
-- never started or, with no id, all that a request took. Returns how many runs it found.
create or replace function tpoold_end_taken(a_fleet text, a_host text, a_now bigint, a_ends jsonb)
returns bigint language plpgsql as $$
declare
    v_ids bigint[];
    v_found bigint := 0;
    v_failed tpoold_submissions;
    t tpoold_taken;
    r record;
begin
    for t in
        delete from tpoold_taken using jsonb_to_recordset(a_ends) x(id bigint, request bigint)
        where a_ends @? '$[*].request' and tpoold_taken.id > 0 and host = a_host
          and tpoold_taken.request = x.request and tpoold_taken.id = coalesce(x.id, tpoold_taken.id)
        returning tpoold_taken.*
    loop
        perform tpoold_enqueue(s, t.id, t.id, t.attempt, t.failures, 0, false),
            case when t.is_cancelled then
                tpoold_cancel_span(s, t.id, t.id, 'cancelled', null, a_now) end
        from tpoold_submissions s where id = t.submission;
    end loop;

    v_ids := array(select jsonb_path_query(a_ends, '$[*].id')::bigint);
    for r in
        with gone as (
            delete from tpoold_taken k
            using jsonb_to_recordset(a_ends) x(id bigint, attempt integer, result text,
                                               detail jsonb, output text)
            where k.id = any (v_ids) and k.id = x.id and k.attempt = x.attempt and host = a_host
            returning k.*, x.result, x.detail, x.output
        ), judged as materialized (
            select *, case when result not in ('ok', 'cancelled') and not is_cancelled then
                (select least(10000000 * 2 ^ least(failures, 9), 3600000000)::bigint
                 from tpoold_submissions s where s.id = submission and retries > failures)
                end as retry_in
            from gone
        ), recorded as (
            insert into tpoold_ends (first_run, last_run, submission, fleet, attempt, failures,
                                     host, request, ended, result, is_last, retry_in, detail, output)
            select id, id, submission, a_fleet, attempt, failures, a_host, request, a_now, result,
                retry_in is null, retry_in,
                case when is_cancelled then detail || '{"is_cancelled": true}' else detail end,
                decode(output, 'base64')
            from judged order by id
        )
        select submission, count(*) as runs, count(*) filter (where retry_in is null) as ended,
            count(*) filter (where retry_in is null and result <> 'ok') as failed,
            min(id) filter (where retry_in is null and result not in ('ok', 'cancelled')) as alarm,
            jsonb_agg(jsonb_build_object('id', id, 'attempt', attempt, 'failures', failures,
                                         'retry_in', retry_in))
                filter (where retry_in is not null) as retries
        from judged group by submission
    loop
        v_found := v_found + r.runs;
        if r.retries is not null then
            perform tpoold_enqueue(s, x.id, x.id, attempt + 1, failures + 1, a_now + retry_in, false)
            from tpoold_submissions s,
                jsonb_to_recordset(r.retries) x(id bigint, attempt integer, failures integer,
                                                retry_in bigint)
            where s.id = r.submission;
        end if;
        if r.alarm is not null then
            update tpoold_submissions set alerted_by = a_host
            where id = r.submission and alerted_by is null and step is null
            returning * into v_failed;
            perform tpoold_tell(v_failed, a_host, tpoold_describe_end(e, true))
            from tpoold_ends e where found and last_run = r.alarm and is_last;
        end if;
        perform tpoold_count_ends(r.submission, r.ended, r.failed, a_now);
    end loop;
    perform tpoold_follow_ends(a_now);
    return v_found;
end $$;

-- What a host needs in order to run a submission's commands.
create or replace function tpoold_describe(s tpoold_submissions) returns jsonb language sql stable
as $$
    select jsonb_build_object('id', s.id, 'is_batch', s.last_run > s.id, 'pool', s.pool,
        'priority', s.priority, 'scheduled', s.scheduled, 'origin', s.origin, 'name', s.name,
        'is_step', s.step is not null, 'timeout', s.timeout, 'umask', s.umask,
        'directory', encode(s.directory, 'base64'), 'env', encode(s.env, 'base64'))
$$;

-- Records a host's ends, and then gives it the runs that it wants: for each pool up to `count`.
-- Rows are a 'submission' and then each 'run' of it. A pool that had too few is 'empty', with how
-- long it is until a delayed run is due, or 'full' by its fleet_max.
create or replace function tpoold_exchange_runs(a_fleet text, a_host text, a_lease bigint,
                                                a_clock bigint, a_request bigint, a_ends jsonb,
                                                a_wants jsonb)
returns table (o_kind text, o_number bigint, o_attempt integer, o_failures integer, o_text text)
language plpgsql as $$
declare
    v_now bigint := tpoold_earlier(a_clock);
    v_until bigint := tpoold_later(a_clock) + a_lease;
    v_is_locked boolean := a_ends <> '[]';
    v_room bigint;
    v_last bigint;
    w record;
    q tpoold_queue;
begin
    if v_is_locked then
        perform tpoold_lock_queue(a_fleet);
        if tpoold_end_taken(a_fleet, a_host, v_now, a_ends) < jsonb_array_length(a_ends) then
            perform tpoold_revive(a_host, v_now, a_ends);
            perform tpoold_end_taken(a_fleet, a_host, v_now, a_ends);
        end if;
    end if;

    for w in
        select pool, fleet_max, case when is_drained then 0 else count end as count, is_drained
        from jsonb_to_recordset(a_wants) x(pool text, count integer, fleet_max integer),
            (select bool_or(is_drained) as is_drained from tpoold_hosts
             where fleet = a_fleet and host = a_host) h
    loop
        -- Most of the hosts that a new run wakes find it gone, and need no lock to see that.
        if v_is_locked
           or exists (select from tpoold_queue where fleet = a_fleet and pool = w.pool
                        and not_before = 0 and not is_held)
           or exists (select from tpoold_queue where fleet = a_fleet and pool = w.pool
                        and not_before > 0 and not_before <= v_now) then
            perform tpoold_lock_queue(a_fleet) where not v_is_locked;
            v_is_locked := true;
            update tpoold_queue set not_before = 0
            where last_run = any (array(select last_run from tpoold_queue
                                        where fleet = a_fleet and pool = w.pool and not_before > 0
                                          and not_before <= v_now order by not_before limit 5000));
        end if;

        v_room := w.count;
        if w.fleet_max > 0 and v_is_locked then
            v_room := w.fleet_max - tpoold_running(a_fleet, w.pool, v_now)
                    - (select count(*) from tpoold_waiters
                       where fleet = a_fleet and pool = w.pool and until > v_now);
            if a_ends <> '[]' then
                perform tpoold_wake_waiters(a_fleet);
                perform tpoold_offer_work(a_fleet, w.pool) where v_room > w.count;
            end if;
            if v_room < w.count then
                return query select 'full', 0::bigint, 0, 0, w.pool;
            end if;
            v_room := least(v_room, w.count);
        end if;

        while v_room > 0 and v_is_locked loop
            select * into q from tpoold_queue
            where fleet = a_fleet and pool = w.pool and not_before = 0 and not is_held
            order by priority desc, last_run limit 1;
            exit when not found;
            v_last := least(q.last_run, q.first_run + v_room - 1);
            v_room := v_room - (v_last - q.first_run + 1);
            if v_last = q.last_run then
                delete from tpoold_queue where last_run = q.last_run;
            else
                update tpoold_queue set first_run = v_last + 1 where last_run = q.last_run;
            end if;
            insert into tpoold_taken
            select id, q.submission, a_fleet, w.pool, q.attempt, q.failures, a_host, a_request,
                v_now, v_until
            from generate_series(q.first_run, v_last) id;
            return query
                select 'submission', id, 0, 0, tpoold_describe(s)::text from tpoold_submissions s
                where id = q.submission
                union all
                select 'run', id, q.attempt, q.failures, encode(command, 'base64')
                from tpoold_commands where id between q.first_run and v_last;
        end loop;
        if v_room > 0 or w.is_drained then
            return query
                select 'empty', greatest(min(not_before) - v_now, 1000) * sign(min(not_before))::int,
                    0, 0, w.pool
                from tpoold_queue
                where fleet = a_fleet and pool = w.pool and not_before > 0 and not w.is_drained;
        end if;
    end loop;
end $$;

-- Pages may be sent again. The oldest go, so that the fleet has at most 1 GB.
create or replace function tpoold_add_output(a_fleet text, a_host text, a_lease bigint,
                                             a_clock bigint, a_pages jsonb)
returns void language plpgsql as $$
declare
    v_total bigint;
    p record;
begin
    perform pg_advisory_xact_lock(hashtext('tpoold_output'), hashtext(a_fleet));
    v_total := coalesce((select max(total) from tpoold_output where fleet = a_fleet), 0);
    for p in
        select run, attempt, start, decode(output, 'base64') as output, chunks
        from jsonb_to_recordset(a_pages) x(run bigint, attempt integer, start bigint, output text,
                                           chunks jsonb)
    loop
        v_total := v_total + length(p.output) + pg_column_size(p.chunks) + 200;
        insert into tpoold_output
        values (a_fleet, p.run, p.attempt, p.start, p.output, p.chunks, tpoold_now(), v_total)
        on conflict (run, attempt, start) do update
        set output = p.output, chunks = p.chunks, total = v_total;
    end loop;
    delete from tpoold_output where fleet = a_fleet and total <= v_total - 1000000000;
end $$;

create or replace function tpoold_prune_submissions(a_fleet text, a_before bigint) returns void
language plpgsql as $$
declare
    v_left bigint := 50000;
    v_deleted bigint;
    s tpoold_submissions;
begin
    if pg_try_advisory_xact_lock(hashtext('tpoold_output'), hashtext(a_fleet)) then
        delete from tpoold_output where fleet = a_fleet and stored < a_before and total = any (array(
            select total from tpoold_output where fleet = a_fleet order by total limit 200));
    end if;
    for s in select * from tpoold_submissions where idle_since < a_before and fleet = a_fleet
             order by idle_since limit 2000
    loop
        update tpoold_submissions set is_accepted = false where id = s.id and is_accepted;
        delete from tpoold_ends where serial = any (array(
            select serial from tpoold_ends where submission = s.id limit v_left));
        get diagnostics v_deleted = row_count;
        v_left := v_left - v_deleted;
        delete from tpoold_commands where id = any (array(
            select id from tpoold_commands where id between s.id and s.last_run limit v_left));
        get diagnostics v_deleted = row_count;
        v_left := v_left - v_deleted;
        exit when v_left = 0;
        delete from tpoold_afters where submission = s.id;
        delete from tpoold_submissions where id = s.id;
    end loop;
end $$;
