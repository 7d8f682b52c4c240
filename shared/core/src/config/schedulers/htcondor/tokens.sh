# shellcheck shell=bash
install -d -m 700 /etc/condor/headcount /etc/condor/tokens.d
# With this one, a node may join the pool and do nothing else there.
(umask 077 && condor_token_create -identity "condor@$(condor_config_val TRUST_DOMAIN)" \
    -authz ADVERTISE_STARTD -authz ADVERTISE_MASTER -authz READ >/etc/condor/headcount/headcount)
# With this one, which is signed with the first, the agent opens and closes nodes.
(umask 077 && _CONDOR_SEC_PASSWORD_DIRECTORY=/etc/condor/headcount _CONDOR_TRUST_DOMAIN=headcount \
    condor_token_create -key headcount -identity condor@headcount >/etc/condor/tokens.d/headcount)
