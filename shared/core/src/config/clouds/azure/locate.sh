# shellcheck shell=bash disable=SC2034
# Sets the zone and the capacity type, in the words that the planner has for them. It has the whole
# region as one zone.
locate() {
    HEADCOUNT_ZONE=$(metadata instance/compute/location format=text | tr '[:upper:]' '[:lower:]')
    HEADCOUNT_MARKET=$(metadata instance/compute/priority format=text)
    if [ "$HEADCOUNT_MARKET" = Spot ]; then HEADCOUNT_MARKET=spot; else HEADCOUNT_MARKET=on-demand; fi
}
