#!/bin/bash
# prepare_instance.sh v1 CATEGORY ONNX VNNLIB
# The rules allow no analysis of the instance here, so this only fills the cache of proofs.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
check_arguments 4 "v1 CATEGORY ONNX VNNLIB" "$@"

flowcert check "$certifier"
