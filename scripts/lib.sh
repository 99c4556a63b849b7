# shellcheck shell=bash
# Shared by the project's commands. Sourcing it moves to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Debian's Python packages are only visible to Debian's interpreter.
export PYTHON=/usr/bin/python3
# The chaos run, the benchmark and the demo import tests/harness.
export PYTHONPATH=$PWD/tests
export PATH="$PATH:/usr/sbin:/sbin"

say() {
    printf '==> %s\n' "$*" >&2
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    else
        sudo "$@"
    fi
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian. Make sure that the equivalents of these are installed: $*"
        return
    fi
    local package missing=()
    for package in "$@"; do
        if [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
            missing+=("$package")
        fi
    done
    if [ "${#missing[@]}" -gt 0 ]; then
        say "Installing ${missing[*]}"
        as_root apt-get -qq -o DPkg::Lock::Timeout=300 update
        as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=300 \
            install --no-install-recommends "${missing[@]}" >/dev/null
    fi
}
