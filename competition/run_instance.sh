#!/bin/bash
# run_instance.sh v1 CATEGORY ONNX VNNLIB RESULT TIMEOUT
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
check_arguments 6 "v1 CATEGORY ONNX VNNLIB RESULT TIMEOUT" "$@"

exec flowcert compete -- "$certifier" "$3" "$4" "$5" "$6"
