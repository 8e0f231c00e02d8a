#!/usr/bin/env bash
# Prints the version, the commit and the commit's time in seconds.
#
#   scripts/version.sh [VERSION]     (default: from git, or from a source archive's .release)
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

version=v0.0.0-unknown commit=unknown seconds=0

# An unpacked archive may lie inside some other repository, so git must not search upwards.
if [[ -e .git ]] && head=$(git rev-parse --quiet --verify HEAD); then
  commit=$head
  seconds=$(git log -1 --no-show-signature --format=%ct)
  version=$(git describe --tags --abbrev=12 --match 'v[0-9]*.[0-9]*.[0-9]*' --exclude '*+*' 2>/dev/null) ||
    version=v0.0.0-$(TZ=UTC git log -1 --no-show-signature --format=%cd --date=format-local:%Y%m%d%H%M%S)-${commit:0:12}
  # Of the untracked files, only Go files reach a build.
  if [[ -n $(git status --porcelain --untracked-files=no)$(git ls-files --others --exclude-standard -- '*.go') ]]; then
    version+=-dirty
  fi
elif [[ -f .release ]]; then
  read -r version commit seconds <.release
fi

version=${1:-$version}
# It names files and tags the image, which rules out semantic versioning's "+".
if ! [[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
  echo "the version is '$version': want one like v1.2.3 or v1.2.3-rc.1, as a git tag or in VERSION=" >&2
  exit 1
fi
echo "$version $commit $seconds"
