# Sourced by .ci/run. Starts ollama on a free loopback port, with a model store of its own.

ollama_home="$CI_TMP/ollama"
ollama_pid=""

stop_ollama() {
    if [ -n "$ollama_pid" ]; then
        kill "$ollama_pid" 2>/dev/null || true
        wait "$ollama_pid" 2>/dev/null || true
        ollama_pid=""
    fi
}

start_ollama() {
    local port
    port="$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')"
    export OLLAMA_HOST="127.0.0.1:$port"
    HOME="$ollama_home" OLLAMA_MODELS="$ollama_home/models" OLLAMA_NO_CLOUD=1 \
        ollama serve >"$ollama_home/log" 2>&1 &
    ollama_pid=$!
    for _ in $(seq 120); do
        if ollama list >/dev/null 2>&1; then return 0; fi
        kill -0 "$ollama_pid" 2>/dev/null || break
        sleep 0.5
    done
    echo "ollama didn't start:" >&2
    tail -20 "$ollama_home/log" >&2
    stop_ollama
    return 1
}

start_ollama
