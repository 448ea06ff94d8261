"""Other people's packages, each set in an environment of its own."""

import subprocess


def shell(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(folder, *packages):
    """Returns the new environment's folder of programs."""
    shell("uv", "venv", folder)
    shell("uv", "pip", "install", "--compile-bytecode", "--python", folder, *packages)
    return folder / "bin"
