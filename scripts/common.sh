# Sourced by the other scripts: where things are, and how to speak and to become root.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dev_dir=${OPSCOPE_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/opscope-dev}
venv=$dev_dir/venv

# Another release of clang-format or clang-tidy would judge the same code differently.
llvm_version=14

say() { echo "opscope: $*" >&2; }

die() {
    say "$*"
    exit 1
}

have() { command -v "$1" >/dev/null; }

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    elif have sudo; then
        say "this needs root: sudo $*"
        sudo "$@"
    else
        die "sudo is missing; run this as root, then try again: $*"
    fi
}
