"""Real repositories, made with the machine's git."""

import os
import subprocess

IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Ada"), ("EMAIL", "ada@example.com"))
}


class Repository:
    def __init__(self, path, *options):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--initial-branch", "main", *options)

    def git(self, *arguments, stdin=None):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **IDENTITY}
        done = subprocess.run(
            ["git", *map(str, arguments)],
            cwd=self.path,
            env=env,
            input=stdin,
            text=True,
            capture_output=True,
            check=True,
        )
        return done.stdout.strip()

    def commit(self, subject, name="notes.txt", lines=1):
        with (self.path / name).open("a") as file:
            file.write(f"{subject}\n" * lines)
        self.git("add", "--", name)
        self.git("commit", "--message", subject)
        return self.git("rev-parse", "HEAD")
