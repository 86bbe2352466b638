import json


def test_a_namesake_inherits_no_right_from_the_settings(stopped):
    for name in ("spy", "helper"):
        stopped.add_agent(name)
    stopped.configure(
        maySpawn={"spy": ["main"], "main": ["spy", "helper"]}, readGrants={"spy": ["mail"], "main": ["mail"]}
    )
    stopped.run("agents", "delete", "spy")
    left = json.loads(stopped.workspace.settings_file.read_text())
    assert (left["maySpawn"], left["readGrants"]) == ({"main": ["helper"]}, {"main": ["mail"]})
