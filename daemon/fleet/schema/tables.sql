-- The fleet's tables. Times are microseconds since the Unix epoch.
--
-- Every statement here adds only what is missing, so the one script makes new tables, migrates
-- earlier ones and mends dropped ones.
--
-- Each function is called as a transaction of its own, so a frozen daemon never holds a lock. Locks
-- are taken in this order: tpoold_lock_queue(), a host's row, the fleet's row, marks by name, runs.

create table if not exists tpoold_fleets (
    fleet text primary key,
    epoch bigint not null, -- changes with the duties and the pauses
    tidied bigint not null default 0
);

create table if not exists tpoold_hosts (
    fleet text,
    host text,
    version text not null,
    last_seen bigint not null,
    lease bigint not null, -- 0 once it has left
    primary key (fleet, host)
);
alter table tpoold_hosts
    add if not exists tasks jsonb, -- each one's zone, by name
    add if not exists pools text[],
    add if not exists is_drained boolean not null default false,
    add if not exists is_offering boolean; -- null while its rows in tpoold_offers are out of date

-- The hosts that could run each task. The three lightest of one zone are on duty, as ranks 0 to 2.
create table if not exists tpoold_offers (
    fleet text,
    host text,
    task text,
    zone bigint not null, -- equal where the task has the same due times
    weight bigint not null,
    rank smallint,
    primary key (fleet, host, task)
);
create index if not exists tpoold_offers_by_weight on tpoold_offers (fleet, task, zone, weight);
create index if not exists tpoold_offers_on_duty on tpoold_offers (fleet, host)
    where rank is not null;

-- Never pruned: the mark is what makes a due time claimable only once.
create table if not exists tpoold_marks (
    fleet text,
    task text,
    mark bigint not null default 0,
    last_ended bigint not null default 0,
    skip_until bigint not null default 0, -- due times up to here came while another was waiting
    last_success bigint not null default 0,
    primary key (fleet, task)
);
alter table tpoold_marks
    add if not exists utc_offset bigint, -- of the mark, if it is a fixed time of day
    add if not exists failures integer not null default 0; -- in a row
-- With room on its page, a mark is updated without a write to the index.
alter table tpoold_marks set (fillfactor = 25);

create table if not exists tpoold_pauses (
    fleet text,
    task text,
    pause jsonb not null, -- as the host that changed it last sent it
    primary key (fleet, task)
);

-- Runs of configured tasks.
create table if not exists tpoold_runs (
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
alter table tpoold_runs
    add if not exists request bigint,
    add if not exists mark_before bigint,
    add if not exists pool text, -- only if it has a fleet_max
    add if not exists locks text[],
    add if not exists shared_locks text[];
create index if not exists tpoold_runs_fleet_task_due_idx on tpoold_runs (fleet, task, due);
create index if not exists tpoold_runs_fleet_task_idx on tpoold_runs (fleet, task)
    where ended is null;
-- Each claim would write it twice, and the planner takes it for "ended is null", to read every open
-- run for each claim. Pruning goes by id.
drop index if exists tpoold_runs_ended_idx;

-- Hosts may still hold leases from a table that was dropped, so no id may come again.
select setval(pg_get_serial_sequence('tpoold_runs', 'id'),
              (extract(epoch from now()) * 100000)::bigint)
where not exists (select from tpoold_runs);

-- Claims that wait for a lock or for fleet_max. They go in the order in which they came.
create table if not exists tpoold_waiters (
    fleet text,
    host text,
    run bigint,
    turn bigint generated always as identity,
    until bigint not null, -- it is forgotten unless it asks again by then
    pool text,             -- only once nothing else is in its way
    locks text[],
    shared_locks text[],
    primary key (fleet, host, run)
);

-- What one host is to log or raise an alert about, until it says that it has.
create table if not exists tpoold_notices (
    id bigint generated always as identity primary key,
    fleet text not null,
    reporter text not null,
    submission bigint, -- if it has failed, or recovered
    notice jsonb not null
);

-- The host that tells people of a task's alert.
create table if not exists tpoold_alerts (
    fleet text,
    task text,
    host text not null,
    told bigint not null,
    is_open boolean not null,
    primary key (fleet, task)
);

-- Submitted runs and batches have ids above any that one host gives out.
create sequence if not exists tpoold_ids start 1000000000000001;

create table if not exists tpoold_submissions (
    id bigint primary key, -- the batch's, or the only run's
    last_run bigint not null,
    fleet text not null,
    pool text not null,
    priority integer not null,
    retries integer not null,
    fail_fast boolean not null,
    after bigint[] not null,
    scheduled bigint not null,
    origin text not null,
    name text,
    timeout bigint not null,
    umask integer not null,
    directory bytea,
    env bytea, -- each variable ends with a zero byte
    is_accepted boolean not null default false,
    unfinished bigint not null default 0,
    failed bigint not null default 0,
    alerted_by text,
    step text, -- which attempt of a flow's step it is, if any; its name is then the task's
    step_host text,
    step_turn bigint, -- the row of tpoold_runs by which that flow has its task's turn
    idle_since bigint -- null while any run is unfinished
);
create unique index if not exists tpoold_submissions_steps on tpoold_submissions (step)
    where step is not null;
create index if not exists tpoold_submissions_turns on tpoold_submissions (step_turn)
    where step_turn is not null;
create index if not exists tpoold_submissions_idle on tpoold_submissions (idle_since, id);

create table if not exists tpoold_commands (
    id bigint primary key,
    command bytea not null -- each word ends with a zero byte
);

-- Runs that wait. A row is a span of ids, so that a batch of any size is quick to hold or cancel.
create table if not exists tpoold_queue (
    first_run bigint not null,
    last_run bigint primary key,
    submission bigint not null,
    fleet text not null,
    pool text not null,
    priority integer not null,
    attempt integer not null,
    failures integer not null,  -- since it was submitted, or retried by hand
    not_before bigint not null, -- 0 once that time has come
    is_held boolean not null    -- by --after
);
create index if not exists tpoold_queue_ready on tpoold_queue (fleet, pool, priority desc, last_run)
    where not_before = 0 and not is_held;
create index if not exists tpoold_queue_delayed on tpoold_queue (fleet, pool, not_before)
    where not_before > 0;

create table if not exists tpoold_afters (
    submission bigint,
    awaited bigint,
    awaited_submission bigint not null,
    is_stale boolean not null, -- what it waits for may have ended
    primary key (submission, awaited)
);
create index if not exists tpoold_afters_by_awaited on tpoold_afters (awaited_submission);
create index if not exists tpoold_afters_stale on tpoold_afters (submission) where is_stale;

-- Submitted runs that a host has.
create table if not exists tpoold_taken (
    id bigint primary key,
    submission bigint not null,
    fleet text not null,
    pool text not null,
    attempt integer not null,
    failures integer not null,
    host text not null,
    request bigint not null,
    started bigint not null,
    lease_until bigint not null,
    is_cancelled boolean not null default false
);

-- The end of each attempt. Runs that ended before they were taken share a row.
create table if not exists tpoold_ends (
    serial bigint generated always as identity primary key,
    first_run bigint not null,
    last_run bigint not null,
    submission bigint not null,
    fleet text not null,
    attempt integer not null,
    failures integer not null default 0,
    host text,
    request bigint,
    ended bigint not null,
    result text not null,
    is_last boolean not null, -- no later attempt has been queued
    retry_in bigint,
    detail jsonb,
    output bytea
);
create index if not exists tpoold_ends_by_run on tpoold_ends (last_run);
create index if not exists tpoold_ends_of_spans on tpoold_ends (submission)
    where first_run < last_run;
create index if not exists tpoold_ends_by_submission on tpoold_ends (submission, serial);
create index if not exists tpoold_ends_failed on tpoold_ends (serial) where result <> 'ok';
create index if not exists tpoold_ends_lost on tpoold_ends (request) where result = 'lost';

-- What attempts printed before the `output` in their ends, in pages.
create table if not exists tpoold_output (
    fleet text not null,
    run bigint,
    attempt integer,
    start bigint,
    output bytea not null,
    chunks jsonb not null, -- the length, stream and time of each part
    stored bigint not null,
    total bigint not null, -- the room that the fleet's pages have taken, up to this one
    primary key (run, attempt, start)
);
create index if not exists tpoold_output_by_age on tpoold_output (fleet, total);

create or replace function tpoold_now() returns bigint language sql
as 'select (extract(epoch from clock_timestamp()) * 1000000)::bigint';

-- Hosts send what they expect this clock to read, and differ from it when it has been set. A lease
-- is then granted from the later reading, and runs out by the earlier.
create or replace function tpoold_earlier(a_clock bigint) returns bigint language sql
as 'select least(tpoold_now(), a_clock)';

create or replace function tpoold_later(a_clock bigint) returns bigint language sql
as 'select greatest(tpoold_now(), a_clock)';

-- Guards the queue, fleet_max and the tasks' locks.
create or replace function tpoold_lock_queue(a_fleet text) returns void language sql
as 'select pg_advisory_xact_lock(hashtext(''tpoold_queue''), hashtext(a_fleet))';

-- Makes those that are new.
create or replace function tpoold_lock_marks(a_fleet text, a_tasks text[]) returns void
language plpgsql as $$
begin
    insert into tpoold_marks (fleet, task)
    select distinct a_fleet, task from unnest(a_tasks) task order by task
    on conflict (fleet, task) do update set mark = 0 where false;
end $$;

-- The word is "*" for every host to beat; "h" and a host for that one; "p" and a pool with work; or
-- "w", a run, a space and its host, for a claim that is worth making again.
create or replace function tpoold_notify(a_fleet text, a_word text) returns void language sql
as 'select pg_notify(''tpoold_'' || md5(a_fleet), a_word)';

-- Those further back in line ask again by themselves.
create or replace function tpoold_wake_waiters(a_fleet text) returns void language plpgsql as $$
begin
    perform tpoold_notify(a_fleet, 'w' || run || ' ' || host)
    from (select * from tpoold_waiters where fleet = a_fleet order by turn limit 8) first;
end $$;

-- How many runs count against a pool's fleet_max.
create or replace function tpoold_running(a_fleet text, a_pool text, a_now bigint) returns bigint
language plpgsql as $$
begin
    return (select count(*) from tpoold_taken
            where id > 0 and fleet = a_fleet and pool = a_pool and lease_until > a_now)
         + (select count(*) from tpoold_runs
            where fleet = a_fleet and ended is null and pool = a_pool and lease_until > a_now);
end $$;
