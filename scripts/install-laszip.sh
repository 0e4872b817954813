#!/usr/bin/env bash
# Provides LASzip, which LAZ files need: the system's package where there is one, and else conda-forge's, if
# a conda is installed. A copy goes to build-laszip/ with its licence, for the build and its packages.
# Having neither is no failure, since all else works without it.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=build-laszip soname=liblaszip.so.8
[[ ! -e $folder/$soname ]] || exit 0

# keep LIBRARY LICENCE ORIGIN
keep() {
    { echo "LASzip, unchanged, from $3. Its source is at https://github.com/LASzip/LASzip."; echo; cat "$2"; } >$folder/laszip.txt
    cp -L "$1" $folder/$soname
    exit 0
}

from_system() {
    command -v apt-cache >/dev/null && [[ $(LC_ALL=C apt-cache policy liblaszip8) =~ Candidate:\ [0-9] ]] &&
        scripts/install-packages.sh laszip || return 0
    local library notice=/usr/share/doc/liblaszip8/copyright
    library=$(dpkg-query --listfiles liblaszip8 | grep "/$soname\$")
    [[ ! -f $notice ]] || keep "$library" $notice "the system's package"
    exit 0 # It is found where it is.
}

from_conda() {
    local conda package prefix=$PWD/$folder/conda
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 0
    echo "Installing conda-forge's LASzip into $folder"
    "$conda" create --quiet --yes --no-deps --prefix "$prefix" --override-channels --channel conda-forge laszip >/dev/null || return 0
    package=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$prefix"/conda-meta/laszip-*.json)
    keep "$prefix/lib/$soname" "$package"/info/licenses/COPYING* "conda-forge's ${package##*/}"
}

mkdir -p $folder
from_system
from_conda
echo "There is no LASzip to install, so LAZ files will be refused. docs/surveys.md says how to add it."
