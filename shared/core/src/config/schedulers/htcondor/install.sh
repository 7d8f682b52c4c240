# shellcheck shell=bash
# Installs HTCondor, from whichever of the image's sources has it.

install_daemon() {
    update_packages condor
    apt-cache show condor >/dev/null 2>&1 ||
        fail "This image offers no package condor. Use Debian 13, or add HTCondor's own repository in setup_commands."
    # The package would start daemons of its own.
    systemctl mask condor.service
    install_packages condor
}
