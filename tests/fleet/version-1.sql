-- Made by tpoold 0.1.0: see make-version-1.
SET client_encoding = 'UTF8';
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET client_min_messages = warning;
CREATE FUNCTION public.tpoold_beat(a_fleet text, a_host text, a_version text, a_lease bigint, a_held bigint[], a_since bigint, a_reaps boolean) RETURNS TABLE(news text, number bigint, subject text, other text)
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.tpoold_claim(a_fleet text, a_task text, a_due bigint, a_overlap text, a_host text, a_run bigint, a_lease bigint, OUT verdict text, OUT number bigint, OUT other text) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.tpoold_now() RETURNS bigint
    LANGUAGE sql
    AS $$select (extract(epoch from clock_timestamp()) * 1000000)::bigint$$;
CREATE FUNCTION public.tpoold_release(a_id bigint, a_host text, a_result text) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE TABLE public.tpoold_hosts (
    fleet text NOT NULL,
    host text NOT NULL,
    version text NOT NULL,
    last_seen bigint NOT NULL,
    lease bigint NOT NULL
);
CREATE TABLE public.tpoold_marks (
    fleet text NOT NULL,
    task text NOT NULL,
    mark bigint DEFAULT 0 NOT NULL,
    last_ended bigint DEFAULT 0 NOT NULL,
    skip_until bigint DEFAULT 0 NOT NULL,
    last_success bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.tpoold_runs (
    id bigint NOT NULL,
    fleet text NOT NULL,
    task text NOT NULL,
    due bigint NOT NULL,
    host text NOT NULL,
    run bigint NOT NULL,
    started bigint NOT NULL,
    lease_until bigint NOT NULL,
    replaced boolean DEFAULT false NOT NULL,
    ended bigint,
    result text
);
ALTER TABLE public.tpoold_runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tpoold_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tpoold_schema (
    version integer NOT NULL
);
INSERT INTO public.tpoold_marks VALUES ('test', 'once', 1799081167000000, 1799081167002665, 1799081166004687, 1799081167002665);
INSERT INTO public.tpoold_runs OVERRIDING SYSTEM VALUE VALUES (1, 'test', 'once', 1799081166000000, 'old-host', 1, 1799081166001425, 1799081196001425, false, 9000000000000000000, 'ok');
INSERT INTO public.tpoold_runs OVERRIDING SYSTEM VALUE VALUES (2, 'test', 'once', 1799081167000000, 'old-host', 2, 1799081167000582, 1799081197000582, false, 9000000000000000000, 'ok');
INSERT INTO public.tpoold_schema VALUES (1);
SELECT pg_catalog.setval('public.tpoold_runs_id_seq', 2, true);
ALTER TABLE ONLY public.tpoold_hosts
    ADD CONSTRAINT tpoold_hosts_pkey PRIMARY KEY (fleet, host);
ALTER TABLE ONLY public.tpoold_marks
    ADD CONSTRAINT tpoold_marks_pkey PRIMARY KEY (fleet, task);
ALTER TABLE ONLY public.tpoold_runs
    ADD CONSTRAINT tpoold_runs_pkey PRIMARY KEY (id);
CREATE INDEX tpoold_runs_ended_idx ON public.tpoold_runs USING btree (ended);
CREATE INDEX tpoold_runs_fleet_task_due_idx ON public.tpoold_runs USING btree (fleet, task, due);
CREATE INDEX tpoold_runs_fleet_task_idx ON public.tpoold_runs USING btree (fleet, task) WHERE (ended IS NULL);
