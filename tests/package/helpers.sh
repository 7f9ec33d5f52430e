# shellcheck shell=bash
# Sourced by the scripts that `run` starts in a container, among the packages.
# shellcheck source=../container/helpers.sh
. "$(dirname "$0")/../container/helpers.sh"

version=$(dpkg-deb --field tpoold_*.deb Version)

# upgrade_to SUFFIX [HELPER]: installs later packages, with HELPER as each helper program if given.
upgrade_to() {
    local package helper
    mkdir "$1"
    for package in tpoold tpoold-fleet; do
        dpkg-deb --raw-extract "$package"_*.deb "$1/$package"
        sed -i "s/$version/$version+$1/" "$1/$package/DEBIAN/control"
    done
    for helper in ${2:+supervisor host}; do
        cp "$2" "$1/tpoold/usr/lib/tpoold/tpoold-$helper"
    done
    for package in tpoold tpoold-fleet; do
        dpkg-deb -Znone --build "$1/$package"
    done
    dpkg --install "$1/tpoold-fleet.deb" "$1/tpoold.deb"
}

runs_installed_file() { [[ /proc/$(property MainPID)/exe -ef /usr/sbin/tpoold ]]; }
