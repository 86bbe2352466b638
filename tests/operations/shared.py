"""Stand-ins for programs, and the doctor's findings."""


def stand_in(installation, name, script):
    """Put a shell script first on the PATH, outside the workspace."""
    folder = installation.root.parent / "bin"
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    installation.env["PATH"] = f"{folder}:{installation.env['PATH']}"
    return folder / name


def examined(installation, code=0, **options):
    """The findings by id, or by id and agent. Of several, it is the last."""
    report = installation.json("doctor", code=code, **options)
    assert report["healthy"] == (code == 0)
    assert all(bool(finding["fix"]) == (finding["level"] != "ok") for finding in report["findings"]), report
    return {(found["id"], found["agent"]) if found["agent"] else found["id"]: found for found in report["findings"]}


def faults(findings):
    return {key for key, finding in findings.items() if finding["level"] == "fault"}
