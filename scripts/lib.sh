# shellcheck shell=bash
# What the other scripts share. They run from the repository's root.

# shellcheck disable=SC2034  # used by the scripts that source this
readonly tools=$PWD/.tools

say() { echo "$*" >&2; }
die() { say "error: $*"; exit 4; }
have() { command -v "$1" >/dev/null; }

# require_programs PROGRAM:DEBIAN_PACKAGE...
require_programs() {
  local pair missing=() as_root=()
  for pair; do
    have "${pair%:*}" || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  have apt-get || die "install your system's packages for: ${missing[*]}"
  [[ $EUID == 0 ]] || as_root=(sudo)
  { "${as_root[@]}" apt-get update -qq && "${as_root[@]}" apt-get install -qq --yes "${missing[@]}"; } >&2
}

conda_program() {
  for program in micromamba mamba conda; do
    if have "$program"; then echo "$program"; return; fi
  done
  return 1
}

# Runs a command, unless it has already succeeded with this recipe: once STAMP RECIPE COMMAND...
once() {
  local stamp=$tools/$1.done recipe=$2
  shift 2
  [[ -f $stamp && $(<"$stamp") == "$recipe" ]] && return
  mkdir -p "$tools"
  "$@" >&2 && echo "$recipe" >"$stamp"
}

# Starts a command, and keeps its output for `finish`: in_background NAME COMMAND...
# One runs at a time. It has a process group of its own, so that all of it ends when the script does.
in_background() {
  mkdir -p "$tools"
  say "$1: started, with its output in $tools/$1.log"
  set -m
  "${@:2}" </dev/null &>"$tools/$1.log" &
  set +m
  background=$!
  trap 'kill -- "-$background" 2>/dev/null' EXIT
}

# Waits for that command, and fails with its output if it failed: finish NAME
finish() {
  local status=0
  wait "$background" || status=$?
  trap - EXIT
  ((status == 0)) || cat "$tools/$1.log" >&2
  say "$1: ended with status $status"
  return "$status"
}

# conda_environment NAME PACKAGE...
conda_environment() {
  local name=$1
  shift
  once "$name" "$*" create_conda_environment "$tools/$name" "$@"
}

create_conda_environment() {
  say "installing ${*:2} from conda-forge"
  rm -rf "$1"
  "$(conda_program)" create --quiet --yes --override-channels --channel conda-forge --prefix "$@" ||
    die "that failed; the same command without --quiet says why"
}

# shellcheck disable=SC2034
readonly cluster_packages=(etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3)

# The folder that `cargo build` puts its binaries in.
cargo_output() {
  echo "$(cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')/debug"
}

# Builds it, and prints its path.
release_binary() {
  cargo build --locked --release --package brownout && echo "$(dirname "$(cargo_output)")/release/brownout"
}
