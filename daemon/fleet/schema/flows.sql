-- Flows. One has its task's turn by an open row in tpoold_runs: while that has a lease, or a step of
-- the flow is in a queue or on another host.

create or replace function tpoold_has_steps(a_turn bigint) returns boolean language sql stable strict
as 'select exists (select from tpoold_submissions where step_turn = a_turn and unfinished > 0)';

-- For a step that is about to start: renews its flow's turn, or takes it again after it was lost or
-- the flow is retried. Returns the row's id, or null if the step must wait for another run of the
-- task. The task's mark is locked.
create or replace function tpoold_keep_turn(a_fleet text, a_host text, a_lease bigint,
                                            a_clock bigint, a_flow jsonb)
returns bigint language plpgsql as $$
declare
    v_now bigint := tpoold_earlier(a_clock);
    v_until bigint := tpoold_later(a_clock) + a_lease;
    v_task text := a_flow ->> 'task';
    v_flow bigint := a_flow -> 'run';
    v_id bigint;
begin
    -- After a change of `overlap` several may have the turn. The newest goes on.
    if (select (host, run) <> (a_host, v_flow) from tpoold_runs
        where fleet = a_fleet and task = v_task and ended is null
          and (lease_until > v_now or tpoold_has_steps(id))
        order by started desc, id desc limit 1) then
        return null;
    end if;
    update tpoold_runs set lease_until = v_until
    where fleet = a_fleet and task = v_task and ended is null and host = a_host and run = v_flow
    returning id into v_id;
    if not found then
        insert into tpoold_runs (fleet, task, due, host, run, started, lease_until)
        values (a_fleet, v_task, 0, a_host, v_flow, v_now, v_until) returning id into v_id;
    end if;
    return v_id;
end $$;

-- Queues the steps of a host's flows that are new, and cancels those that it has called off.
-- Returns those that have ended, with their ends; one that was never queued has none.
create or replace function tpoold_exchange_steps(a_fleet text, a_host text, a_lease bigint,
                                                 a_clock bigint, a_steps jsonb)
returns table (o_run text, o_end jsonb) language plpgsql as $$
declare
    v_step jsonb;
    v_key text;
    v_id bigint;
    v_turn bigint;
begin
    perform tpoold_lock_queue(a_fleet);
    perform tpoold_lock_marks(
        a_fleet, array(select jsonb_path_query(a_steps, '$.*.flow.task') #>> '{}'));
    for o_run, v_step in select * from jsonb_each(a_steps) loop
        v_key := concat_ws(' ', a_fleet, a_host, o_run, v_step -> 'attempt', v_step -> 'scheduled');
        select id into v_id from tpoold_submissions where step = v_key;
        if v_id is not null then
            perform tpoold_cancel(a_fleet, jsonb_build_object('run', v_id, 'origin', a_host))
            where v_step -> 'is_called_off' = 'true'
              and not exists (select from tpoold_taken where id = v_id and is_cancelled);
            return query select o_run, tpoold_describe_end(e, true) from tpoold_ends e
                         where last_run = v_id and is_last;
        elsif v_step -> 'is_called_off' = 'true' then
            return next;
        else
            v_turn := case when v_step ? 'flow' then
                tpoold_keep_turn(a_fleet, a_host, a_lease, a_clock, v_step -> 'flow') end;
            continue when v_step ? 'flow' and v_turn is null;
            v_id := tpoold_begin_submission(a_fleet, v_step || jsonb_build_object(
                'name', v_step -> 'task', 'step', v_key, 'step_host', a_host, 'step_turn', v_turn,
                'is_declared', true, 'batch_size', 0, 'retries', 0, 'fail_fast', false,
                'after', '[]'::jsonb, 'timeout', 0, 'umask', 0)) -> 'id';
            insert into tpoold_commands values (v_id, convert_to(v_step ->> 'task', 'UTF8'));
            perform tpoold_accept_submission(a_fleet,
                                             jsonb_build_object('run', v_id, 'not_before', 0));
        end if;
    end loop;
end $$;
