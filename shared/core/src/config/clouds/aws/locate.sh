# shellcheck shell=bash disable=SC2034
# Sets the zone and the capacity type, in the words that the planner has for them.
locate() {
    HEADCOUNT_ZONE=$(metadata placement/availability-zone)
    HEADCOUNT_MARKET=$(metadata instance-life-cycle)
    [ "$HEADCOUNT_MARKET" = spot ] || HEADCOUNT_MARKET=on-demand
}
