# Runs in place of `python -m gaia.daemon`, before any of GAIA is imported. PROGRAM is gaiad's path, as bytes.
# Returning lets Python go on to GAIA's own daemon.
import importlib.util
import os
import sys

program = os.fsdecode(PROGRAM)
serve = [program, "serve", "-m", "gaia.daemon"]
env = dict(os.environ, GAIA_PYTHON=os.environ.get("GAIA_PYTHON") or sys.executable)
gaia = importlib.util.find_spec("gaia")
for package in (gaia and gaia.submodule_search_locations) or []:
    checkout, folder = os.path.split(os.path.dirname(package))
    if folder == "src":  # an editable install, from which agents run in dev mode
        env.setdefault("GAIA_SOURCE_DIR", checkout)
sys._gaiad_tried = True  # a virtual environment reads its .pth files twice


def run_on_windows():
    import signal
    import subprocess

    if os.isatty(1):  # a person ran it, and Ctrl+C reaches gaiad through the console
        child = subprocess.Popen(serve, env=env)
    else:
        launch = [program, "shim", "launch"]
        child = subprocess.Popen(launch, env=env, stdout=1, stderr=2, creationflags=subprocess.CREATE_NO_WINDOW)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os._exit(min(child.wait(), 255))  # sys.exit is a fatal error this early


try:
    if sys.platform == "win32":
        run_on_windows()
    else:
        os.execve(program, serve, env)
except OSError as error:
    print(f"gaiad shim: cannot run {program}: {error.strerror}; starting GAIA's own daemon", file=sys.stderr)
