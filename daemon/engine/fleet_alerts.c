#include "engine/fleet_alerts.h"

#include "engine/alerts.h"

static struct fleet *fleet_of(const struct alert *alert)
{
    return alert->conf && alert->conf->scope == SCOPE_FLEET ? alert->engine->options.fleet : NULL;
}

bool fleet_lets_tell(struct alert *alert, bool is_recovery)
{
    struct alert_claim *claim = &alert->claim;
    struct fleet *fleet = fleet_of(alert);
    bool is_granted = claim->is_granted && claim->is_for_recovery == is_recovery;
    claim->is_granted = false;
    if (!fleet || is_granted || (is_recovery && claim->was_told_alone))
        return true;
    if (!claim->is_asking) {
        claim->is_asking = true;
        claim->is_for_recovery = is_recovery;
        fleet->claim_alert(fleet, alert->record.name, is_recovery);
    }
    return false;
}

void fleet_watch_alert(const struct alert *alert, bool is_wrong)
{
    struct fleet *fleet = fleet_of(alert);
    if (fleet)
        fleet->watch(fleet, alert->record.name, is_wrong);
}
