#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing, through sudo unless root.
set -euo pipefail

if ! command -v dpkg-query >/dev/null; then
  echo "This system has no dpkg; assuming that it has the equivalents of: $*" >&2
  exit 0
fi

# apt refuses to run twice at once, so two builds take turns.
exec {lock}<"$0"
flock "$lock"

missing=()
for package in "$@"; do
  # One line for each architecture that dpkg knows the package in.
  status=$(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null || true)
  grep -qx installed <<<"$status" || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo)
fi

echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
