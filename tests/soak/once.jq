# Reads the JSON log of many daemons in a row, and prints each run that was lost or started twice.
# A plugin that runs inside the daemon dies with it, so those are left out.
[inputs | select(.event == "started" or .result == "lost") | select(.task | IN("inside") or startswith("plugin-") | not)
        | {event, task, run, attempt}]
| (.[] | select(.event != "started") | "\(.task) (run \(.run)) was lost"),
  (map(select(.event == "started" and .run)) | group_by([.run, .attempt])[] | select(length > 1)[0]
      | "\(.task) (run \(.run)) was started twice")
