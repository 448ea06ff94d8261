# Sourced by .ci/run, as root. Starts a private Docker engine and makes a base image without a registry.
# The engine has its own network and mount namespaces, so it changes nothing on the machine.

docker_home="$CI_TMP/docker"
# A Unix socket's path holds about 100 characters, which a scratch folder may exceed.
docker_sockets="$(mktemp -d /tmp/dockerd.XXXXXX)"
docker_pid=""

stop_docker() {
    if [ -n "$docker_pid" ]; then
        kill "$docker_pid" 2>/dev/null || true
        wait "$docker_pid" 2>/dev/null || true
        docker_pid=""
    fi
    rm -rf "$docker_sockets"
}

start_docker() {
    mkdir -p "$docker_home"
    export DOCKER_HOST="unix://$docker_sockets/docker.sock"
    unshare -n -m dockerd --data-root "$docker_home/data" --exec-root "$docker_sockets/exec" \
        --pidfile "$docker_home/pid" -H "$DOCKER_HOST" \
        --bridge=none --iptables=false --ip-forward=false --ip-masq=false >"$docker_home/log" 2>&1 &
    docker_pid=$!
    for _ in $(seq 120); do
        if docker info >/dev/null 2>&1; then return 0; fi
        kill -0 "$docker_pid" 2>/dev/null || break
        sleep 0.5
    done
    echo "The Docker engine didn't start:" >&2
    tail -20 "$docker_home/log" >&2
    return 1
}

# The image holds this machine's Python: its program, its standard library and the libraries that they link.
import_base_image() {
    local program stdlib
    program="$(python -c 'import os, sys; print(os.path.realpath(sys.executable))')"
    stdlib="$(python -c 'import os; print(os.path.realpath(os.path.dirname(os.__file__)))')"
    export CODEMODE_DOCKER_BASE="codemode-test-base"
    {
        printf '%s\n' "$program" "$(dirname "$program")/python3" "$stdlib"
        { find "$program" "$stdlib/lib-dynload" -type f -exec ldd {} + || true; } | awk '/^\t/' | grep -o '/[^ ]*'
    } | sort -u | tar -ch --hard-dereference --mode=a+rX --absolute-names --transform='s,^/,,' \
        --exclude=site-packages --exclude=test --exclude='config-*' --exclude='*.opt-?.pyc' -f - -T - |
        docker import --change "ENV PATH=$(dirname "$program")" \
            --change "ENV LD_LIBRARY_PATH=$(dirname "$stdlib")" - "$CODEMODE_DOCKER_BASE" >/dev/null
}

start_docker
import_base_image
