import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Seeded, and without deadlines: the first example may wait for a kernel to compile.
settings.register_profile("woodlot", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("woodlot")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """On the oldest libraries, woodlot refuses some SQL by name, and a test of it cannot run."""
    try:
        return (yield)
    except Exception as error:
        if "needs Polars 2" in str(error):
            pytest.skip("needs Polars 2")
        raise


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public tables: $WOODLOT_DATA, or shared/data beside the checkout."""
    folder = Path(os.environ.get("WOODLOT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if folder.is_dir():
        return folder
    if os.environ.get("CI"):
        pytest.fail(f"CI needs the public tables in {folder}")
    pytest.skip(f"no public tables in {folder}")


@pytest.fixture(scope="session")
def postgres_url():
    """The address, with its password, of a PostgreSQL server that runs for this session alone."""
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    if not programs:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    # The server refuses to run as root, and that other user cannot enter pytest's folders.
    user, password = "postgres" if os.geteuid() == 0 else None, "s3cret-of-the-tests"
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:

        def call(program, *arguments):
            command = [programs[-1] / program, "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(password)
        call("initdb", "-U", "tester", "--pwfile=password", "-A", "scram-sha-256", "-N", "-EUTF8")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        call("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            yield f"postgresql://tester:{password}@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")
