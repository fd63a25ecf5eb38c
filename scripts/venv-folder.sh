#!/bin/sh
# Prints the folder in which `make install` builds its virtual environment, which is usually .venv.
#
# iCloud can sync Desktop and Documents. It marks the files in .venv as hidden, and Python then
# ignores the one that points at this clone. There, .venv becomes a link to a folder outside.
set -eu

clone=$(pwd -P)
home=$(cd "$HOME" 2>/dev/null && pwd -P) || home=$HOME
case "$(uname):$clone/" in
  Darwin:"$home"/Desktop/* | Darwin:"$home"/Documents/* | Darwin:"$home/Library/Mobile Documents"/*)
    folder="$home/.local/share/agent-memory-venvs/$(printf %s "$clone" | cksum | cut -d ' ' -f 1)"
    if [ -d .venv ] && [ ! -L .venv ]; then
      echo "iCloud may sync this folder, which breaks .venv. Delete .venv, and run this again." >&2
      exit 1
    fi
    mkdir -p "$folder"
    ln -sfn "$folder" .venv
    echo "iCloud may sync this folder, so .venv is a link to $folder." >&2
    echo "$folder"
    ;;
  *) echo .venv ;;
esac
