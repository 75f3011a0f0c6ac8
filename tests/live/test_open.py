"""`record --open` goes from the command's end straight to the page."""

import json
import os
import pwd
import signal
from urllib.request import ProxyHandler, build_opener

from harness import WHYWAIT, started, wait_until

NOBODY = pwd.getpwnam("nobody")


def test_the_users_browser_gets_the_page_and_the_status_is_the_commands(folder):
    os.chown(folder, NOBODY.pw_uid, NOBODY.pw_gid)
    browser, told = folder / "browser", folder / "told"
    browser.write_text(f'#!/bin/sh\necho "$(id -u) $HOME $1" >{told}.new; mv {told}.new {told}\n')
    browser.chmod(0o755)
    sudo = {"SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}
    record = [WHYWAIT, "record", "--open", "-o", folder / "t.db", "--"]
    environment = {**os.environ, **sudo, "BROWSER": str(browser)}
    with started(*record, "sh", "-c", "echo own; exit 7", env=environment) as recorder:
        wait_until(lambda: told.exists() or recorder.poll() is not None)
        uid, home, url = told.read_text().split()
        assert (int(uid), home) == (NOBODY.pw_uid, NOBODY.pw_dir)
        with build_opener(ProxyHandler({})).open(url.replace("/?", "/api/report?")) as response:
            assert "exit 7" in json.load(response)["subject"]["label"]
        recorder.send_signal(signal.SIGINT)
        assert (recorder.wait(), recorder.stdout.read()) == (7, "own\n")
        assert url in recorder.stderr.read().splitlines()
