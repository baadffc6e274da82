# What the three scripts share. Every category gets the same settings.
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
certifier=${FLOWCERT_CERTIFIER:-tuned}
PATH="$here/.venv/bin:$PATH"

check_arguments() {
    local count=$1 usage=$2
    shift 2
    if [ $# -ne "$count" ] || [ "$1" != v1 ]; then
        echo "usage: $(basename "$0") $usage" >&2
        exit 2
    fi
}
