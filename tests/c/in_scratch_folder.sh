#!/bin/sh
# usage: in_scratch_folder.sh FOLDER COMMAND...
# Runs a test in an empty folder, without the developer's profiler settings.
set -eu
folder=$1
shift
for name in $(env | sed -n 's/^\(OPSCOPE_[A-Z_]*\|MXNET_[A-Z_]*\)=.*/\1/p'); do
    unset "$name"
done
rm -rf "$folder"
mkdir -p "$folder"
cd "$folder"
exec "$@"
