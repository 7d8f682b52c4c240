# shellcheck shell=bash disable=SC2034
# Sets the zone and the capacity type, in the words that the planner has for them.
locate() {
    HEADCOUNT_ZONE=$(metadata zone | sed 's|.*/||')
    HEADCOUNT_MARKET=$(metadata scheduling/preemptible | sed 's/TRUE/spot/; s/FALSE/on-demand/')
}
