-- The fleet's tables and rules, version 1. Times are microseconds since the Unix epoch.
-- Each function is called as a transaction of its own, so a frozen daemon never holds a lock.
-- A task's row in tpoold_marks is locked before any of its rows in tpoold_runs.

-- Never pruned: the mark is what makes a due time claimable only once.
create table tpoold_marks (
    fleet text,
    task text,
    mark bigint not null default 0,
    last_ended bigint not null default 0,
    skip_until bigint not null default 0, -- due times up to here came while another was waiting
    last_success bigint not null default 0,
    primary key (fleet, task)
);

create table tpoold_runs (
    id bigint generated always as identity primary key,
    fleet text not null,
    task text not null,
    due bigint not null, -- 0 for a run that no schedule made
    host text not null,
    run bigint not null, -- its id in that host's log
    started bigint not null,
    lease_until bigint not null,
    replaced boolean not null default false,
    ended bigint,
    result text
);
create index on tpoold_runs (fleet, task, due);
create index on tpoold_runs (fleet, task) where ended is null;
create index on tpoold_runs (ended);

create table tpoold_hosts (
    fleet text,
    host text,
    version text not null,
    last_seen bigint not null,
    lease bigint not null,
    primary key (fleet, host)
);

create function tpoold_now() returns bigint language sql
as 'select (extract(epoch from clock_timestamp()) * 1000000)::bigint';

-- number is the lease's id if the claim is won, or how long to wait if it is early.
create function tpoold_claim(a_fleet text, a_task text, a_due bigint, a_overlap text, a_host text,
                             a_run bigint, a_lease bigint,
                             out verdict text, out number bigint, out other text)
language plpgsql as $$
declare
    m tpoold_marks;
    v_now bigint;
    v_busy_until bigint;
    v_skips boolean;
begin
    -- Most claims lose, and can see that without a lock or a write.
    select * into m from tpoold_marks where fleet = a_fleet and task = a_task;
    if not found then
        insert into tpoold_marks (fleet, task) values (a_fleet, a_task) on conflict do nothing;
    end if;
    if a_due = 0 or coalesce(m.mark, 0) < a_due then
        select * into m from tpoold_marks where fleet = a_fleet and task = a_task for update;
    end if;

    v_now := tpoold_now();
    if a_due > 0 and m.mark >= a_due then
        select host into other from tpoold_runs
        where fleet = a_fleet and task = a_task and due = a_due;
        verdict := case when found then 'taken' else 'superseded' end;
        return;
    elsif a_due > v_now then
        verdict := 'early';
        number := a_due - v_now;
        return;
    end if;

    select host, lease_until into other, v_busy_until from tpoold_runs
    where fleet = a_fleet and task = a_task and ended is null and a_overlap <> 'allow'
    order by lease_until desc limit 1;
    if v_busy_until > v_now and a_overlap <> 'skip' then
        update tpoold_runs set replaced = true
        where fleet = a_fleet and task = a_task and ended is null and not replaced
          and a_overlap = 'replace';
        verdict := 'busy';
        return;
    end if;

    v_skips := coalesce(v_busy_until > v_now, false)
        or (a_overlap = 'wait' and a_due between 1 and m.skip_until);
    if a_due > 0 then
        update tpoold_marks
        set mark = a_due,
            skip_until = case when v_skips then skip_until
                              else greatest(last_ended, v_busy_until) end
        where fleet = a_fleet and task = a_task;
    end if;
    insert into tpoold_runs (fleet, task, due, host, run, started, lease_until, ended, result)
    values (a_fleet, a_task, a_due, a_host, a_run, v_now, v_now + a_lease,
            case when v_skips then v_now end, case when v_skips then 'skipped' end)
    returning id into number;
    verdict := case when v_skips then 'overlapped' else 'won' end;
end $$;

-- A run that was given up as lost may yet turn out to have ended.
create function tpoold_release(a_id bigint, a_host text, a_result text) returns void
language plpgsql as $$
declare
    v_now bigint := tpoold_now();
begin
    -- If this is lost in a crash of the database, the run is only reported as lost.
    set local synchronous_commit = off;
    update tpoold_marks m
    set last_ended = greatest(last_ended, least(v_now, r.lease_until)),
        last_success = case when a_result = 'ok' then v_now else last_success end
    from tpoold_runs r
    where r.id = a_id and r.host = a_host and m.fleet = r.fleet and m.task = r.task;
    update tpoold_runs set ended = v_now, result = a_result where id = a_id and host = a_host;
end $$;

-- Renews a host's leases, and tells it what has happened elsewhere.
create function tpoold_beat(a_fleet text, a_host text, a_version text, a_lease bigint,
                            a_held bigint[], a_since bigint, a_reaps boolean)
returns table (news text, number bigint, subject text, other text)
language plpgsql as $$
declare
    v_now bigint := tpoold_now();
    v_forgotten bigint := v_now - 7 * 86400 * 1000000::bigint;
begin
    insert into tpoold_hosts values (a_fleet, a_host, a_version, v_now, a_lease)
    on conflict (fleet, host) do update set version = a_version, last_seen = v_now, lease = a_lease;

    return query select 'time', v_now, '', '';
    return query
        update tpoold_runs set lease_until = greatest(lease_until, v_now + a_lease)
        where id = any (a_held) and host = a_host and ended is null and lease_until > v_now
        returning case when replaced then 'replaced' else 'renewed' end, id, '', '';
    return query
        select 'succeeded', v_now - last_success, task, '' from tpoold_marks
        where fleet = a_fleet and last_success > a_since;
    if not a_reaps then
        return;
    end if;

    return query
        update tpoold_runs set ended = lease_until, result = 'lost'
        where id in (select id from tpoold_runs
                     where fleet = a_fleet and ended is null and lease_until <= v_now
                     for update skip locked)
        returning 'lost', due, task, host;
    delete from tpoold_runs
    where id = any (array(select id from tpoold_runs where ended < v_forgotten
                          order by ended limit 10000 for update skip locked));
    delete from tpoold_hosts where fleet = a_fleet and last_seen < v_forgotten;
end $$;
