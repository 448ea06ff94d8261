"""llama.cpp's server, as a child process: its log stays off the terminal, and its crash spares the run.

It reads its settings from standard input, prints its address, and lives until standard input closes.
"""

import json
import os
import sys

import xllamacpp


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.api_keys = [settings["key"]]
    params.n_ctx = settings["window"] * settings["slots"]
    params.ctx_shift = False
    # Each slot has a whole window. The other arms' prefixes wait in the prompt cache.
    params.n_parallel = settings["slots"]
    params.cache_ram_mib = 4096
    # A mapped file would stay in memory beside the copy that is repacked for the CPU.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    # On a CPU, flash attention slows writing severalfold once the context is long.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    # Keys of eight bits are quicker to attend to, but not every model's shape allows them.
    if settings["quantizes_keys"]:
        params.cache_type_k = xllamacpp.ggml_type.GGML_TYPE_Q8_0
    # Calls repeat much of their prompt. Drafts copied from it are checked by the model, three at a time.
    params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n = 2
    params.speculative.ngram_simple.size_m = 3
    params.ui = False
    params.warmup = False
    params.verbosity = 1
    server = xllamacpp.Server(params)

    print(server.listening_address, file=answer, flush=True)
    sys.stdin.read()
    # An orderly shutdown would wait for the request in hand.
    os._exit(0)


if __name__ == "__main__":
    main()
