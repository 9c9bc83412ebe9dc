#!/usr/bin/env bash
# Unpacks Debian's arm64 Arm Compute Library, and the libraries that plait links, into the given folder. It needs
# no root and leaves the system's packages alone, since apt works on lists of its own here.
set -euo pipefail

root=$(realpath --canonicalize-missing "${1:?usage: $0 FOLDER}")
[[ -e $root/unpacked && -e $root/usr/include/utf8proc.h ]] && exit 0

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache/archives/partial
touch status
options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$work/lists"
  -o "Dir::State::status=$work/status" -o "Dir::Cache=$work/cache")
# As root, apt downloads under a user of its own, who must be able to write here.
((EUID != 0)) || chown -R _apt "$work"

echo "Unpacking the Arm Compute Library into $root" >&2
apt-get "${options[@]}" update
apt-get "${options[@]}" download libarm-compute-dev libarm-compute20 libre2-dev libre2-9 libutf8proc-dev libutf8proc2
mkdir -p "$root"
for package in ./*.deb; do dpkg --extract "$package" "$root"; done
touch "$root/unpacked"
