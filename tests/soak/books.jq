# Reads a stopped daemon's JSON log, and prints each way in which the books do not balance.
# $counts: its last counters. $metronome: that task, as `tpoolctl show` gave it under load.

def add_event($event):
    ($event.count // 1) as $n
    | .[$event.event] += $n
    | if $event.event == "finished" then .[$event.result] += $n else . end
    | if $event.retry_in_usec then .retried += $n else . end
    | if $event.dropped then .dropped += $n else . end
    | if $event.result == "ok" and ($event.task | IN("joined", "@mail", "@webhook")) then .[$event.task] = 1 else . end
    | if $event.task == "metronome" then .first_due //= $event.scheduled_usec else . end;

reduce inputs as $event ({}; add_event($event))
| . as $log
| (.finished - .retried + .dropped + .skipped + .missed) as $ended
| (($metronome.next_usec - .first_due) / 200000 | round) as $beats
| ($counts | del(.due) | to_entries[] | select(.value != ($log[.key] // 0))
      | "\(.key): the counters say \(.value), the log \($log[.key] // 0)"),
  (select($counts.due != $ended) | "\($counts.due) were due, but the log accounts for \($ended)"),
  (select($metronome.counts.due != $beats)
      | "metronome was due \($beats) times, but the counters say \($metronome.counts.due)"),
  (select(.trouble) | "the daemon logged trouble \(.trouble) times"),
  ("ok", "failed", "timeout", "cancelled", "retried", "dropped", "skipped", "overdue", "reloaded",
   "config_error", "pool_terminated", "joined", "@mail", "@webhook"
      | select($log[.] | not) | "the load caused no \(.)")
