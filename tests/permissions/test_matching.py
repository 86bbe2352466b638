"""Which action a command gets, by examples, by properties, and against what bash really runs."""

import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawmini.config.permissions import STRICTNESS, Permissions, RuleEntry, rule_of
from clawmini.core import limits
from clawmini.guard import shell
from clawmini.service.guard.permissions import check


def rules(*entries, dynamic="allow"):
    return Permissions(tuple(rule_of(RuleEntry(*entry[:3]), *entry[3:]) for entry in entries), dynamic)


NO_PUSH = rules(("git push", "deny", ["--dry-run", "-o skip"]))
LADDER = rules(*((action[::-1], action) for action in STRICTNESS))

PUSHES = r"""
git push origin main
"git" 'pu'sh
g\it pu""sh
$'\x67it' $'pu\163h'
git $"push"
gi\⏎t \⏎  pu\⏎sh
git {push,}
git {,} pu{sh,ll}
/usr/bin/git push
"$HOME/bin/git" push
A=1 B="x y" git push
>out git push
git 2>&1 push
git >out push
git 0<in push
git <&- push
ls | git >out push
ls && git >a >b push
git <<E push⏎E
ls⏎\git push
ls⏎\⏎git push
a | b | c⏎git push >out
a | b | c # note⏎X=1 git push 2>&1
ls & git push
ls || ! git push
(git push)
echo "a $(git push)"
echo `git push`
echo `ls` `git push`
echo `echo \`git push\``
echo ${x:-`git push`}
echo "${x#$(git push)}"
echo $((1 + $(git push)))
export A=$(git push)
diff <(git push) b
[[ -n $(git push) ]]
cat <<E⏎  $(git push)⏎E
cat <<-E⏎	a `git push`⏎	E
cat <<E | git push⏎text⏎E
cat <<\E⏎text⏎E⏎git push
if true; then git push; fi
for i in {1..99999}; do git push; done
case a in a) git push;; esac
f() { git push; }; f
alias p='git push'
time { git push; }
time (git push)
time -p git push
coproc NAME { git push; }
env -i -u X A=1 git push
env - git push
env -S 'git push'
env -S'A=1 git' push
sudo -u root -E A=1 git push
sudo --user=root --login -- git push
sudo -uroot git push
timeout -k 5 --signal KILL 10s git push
timeout $T git push
xargs -n1 -I {} git push {}
xargs -0 git push
find . -exec ls {} + -execdir git push \;
command -p git push
exec -a name git push
nice -n 5 nohup stdbuf -oL git push
nice -5 git push
flock /tmp/lock -c 'git push'
watch -n 5 git push
sh -c 'git push'
/bin/bash -lc "cd $dir && git push $branch"
bash -euo pipefail -c -- 'git push'
bash --norc -c 'sh -c "git push"'
su -c 'git push' me
eval git "push"
trap 'git push' EXIT
bash <<'E'⏎git push⏎E
sudo bash -s <<E⏎git push⏎E
cat <<'E' | sh⏎git push⏎E
bash <<< 'git push'
echo 'git push' | sh
git -C dir -c a=b --no-pager push
git push -- --dry-run
git push -o other skip
git push --dry-run=no
git push --dry-run; git push
echo é; git push; sh -c '('
"""
OTHERS = r"""
git status
git pushy
git
git stash push
'git push'
legit push
echo git push
echo 'a; git push' "b && git push" '$(git push)' \`git push\`
ls # git push
git commit -m "$(cat <<'E'⏎Don't git push (yet)⏎⏎`git push`⏎E⏎)"
cat <<E⏎git push \$(git push) $((1+2))⏎E
cat > a.py <<'E'⏎print("é")⏎E
git > push
git '{push,}'
git push origin --dry-run
git push -o skip
command -v git push
sh script.sh git push
sh -c 'echo "$@"' git push
sudo -u git push
find . -name '*.py' -exec grep -l 'git push' {} \;
grep -E 'a\|b\\' "c\"d" e\ f | sed 's/\(a\)/\1/'
[ -f a ] && [[ $a =~ ^b+$ ]]
git --help push
A=1
"""
DYNAMIC = r"""
$tool push
"$(which git)" push
gi? push
sudo $tool push
sh -c "$text"
eval "$text"
curl example.com | sh
git $verb
git pu${rest}
xargs git
find . -exec {} push \;
"""


def cases(block):
    return [line.replace("⏎", "\n") for line in block.strip("\n").split("\n")]


@pytest.mark.parametrize("command", cases(PUSHES))
def test_a_push_is_seen(command):
    checked = check(NO_PUSH, command)
    assert (checked.action, checked.rule and checked.rule["command"]) == ("deny", "git push")


@pytest.mark.parametrize("command", cases(OTHERS))
def test_what_only_looks_like_one_is_allowed(command):
    assert check(Permissions(NO_PUSH.rules, "stage"), command).action == "allow"


@pytest.mark.parametrize("command", cases(DYNAMIC))
def test_the_setting_decides_what_only_the_run_can_tell(command):
    assert [check(Permissions(NO_PUSH.rules, action), command).action for action in STRICTNESS] == list(STRICTNESS)


@pytest.mark.parametrize(
    "command",
    [
        "cat <<EOF; git push",
        "cat <<EOF; git push\ntext\nEOF",
        "echo 'open",
        "sh -c 'if'\"(\"",
        "echo a\\\n#b; git push",
        "cat <<E\nEx\n'\nE\ngit push #'",
        "git\0 push",
        "env " * (limits.COMMAND_DEPTH + 1) + "git push",
        "$(" * 9000 + "git push" + ")" * 9000,
        "echo " + "{a,b}" * 5000,
        "a|" * 50_000 + "a",
        "a" * (limits.COMMAND_BYTES + 1),
    ],
    ids=lambda command: repr(command[:20]),
)
def test_what_cannot_be_read_is_asked_about_if_any_rule_restricts(command):
    assert check(rules(("git pull", "deny"), ("git push", "stage")), command).action == "ask"
    assert check(rules(("git", "allow")), command).action == "allow"
    plainly_pushes = command.replace("\0", "").count("git push")
    assert check(NO_PUSH, command).action == ("deny" if plainly_pushes else "ask")


def test_the_longest_rule_decides_and_a_passthrough_falls_to_the_next():
    found = rules(("npm", "ask"), ("npm\xa0test", "allow"), ("npm run deploy", "deny", [["-n", "a b"]]))
    commands = ("npm ci", "npm test -w", "npm run", "npm run deploy", "npm run deploy x -n 'a b'")
    assert [check(found, command).action for command in commands] == ["ask", "allow", "ask", "deny", "ask"]


def test_an_agents_own_rule_overrides_any_but_a_denial():
    for action, expected in (("stage", "allow"), ("deny", "deny")):
        assert check(rules(("ls", action), ("/bin/ls", "allow", [], "main")), "ls").action == expected


def test_a_wrapper_is_judged_as_well_as_what_it_runs():
    assert check(rules(("sudo", "deny"), ("ls", "allow")), "env sudo ls").action == "deny"


@given(st.lists(st.sampled_from(STRICTNESS), min_size=1), st.sampled_from([";", "&&", "||", "|", "&", "\n"]))
def test_the_strictest_invocation_decides(actions, joint):
    assert check(LADDER, joint.join(action[::-1] for action in actions)).action == max(actions, key=STRICTNESS.index)


_TEXT = st.text("ab \t\n\r'\"\\$`(){}[]<>|&;#*=,-!é😀", max_size=12)


@given(st.lists(_TEXT, max_size=4))
def test_quoted_text_is_an_argument_and_never_code(words):
    reading = shell.read(shlex.join(["tool", *words]))
    assert (reading.invocations, reading.is_clean) == ([("tool", *words)], True)


@settings(max_examples=150)
@given(st.lists(_TEXT | st.sampled_from(["<<E", "\nE\n", "sh -c ", "env ", "$(", "${", "\ud800"])).map("".join))
def test_nothing_after_a_push_gets_it_allowed(rest):
    assert check(NO_PUSH, "git push\n" + rest).action in ("deny", "ask")


def _spellings(word):
    head, tail = word[:2], word[2:]
    hidden = f"$'\\x{ord(word[0]):x}'{word[1:]}"
    return st.sampled_from([word, f"'{word}'", f'{head}"{tail}"', f"\\{word}", f"{head}\\\n{tail}", hidden])


_SIMPLE = st.builds(
    "{}{}{} {}{}{}".format,
    st.sampled_from(["", "A=1 ", "2>&1 ", "env ", "timeout 9 ", "command ", "nice -n 1 ", "./"]),
    _spellings("git"),
    st.sampled_from(["", " 2>&1", " </dev/null", " \\\n"]),
    _spellings("push") | _spellings("pull"),
    st.sampled_from(["", " a", " --dry-run", " -- --dry-run", " 'a;b'"]),
    st.sampled_from(["", " >/dev/null"]),
)
_AROUND = [
    *("( {} )", "{{ {}\n}}", ": $( {} )", ': "$( {} )"', "x=$( {} )", "if :; then {}\nfi", "for i in 1; do {}\ndone"),
    *(": | : | :\n{}", ": && {}", "false || {}", ": # it's\n{}", ": <<'E'\n'\nE\n{}", ": <<E\n $( {} )\nE\n:"),
]
_QUOTING = ["bash -c {}", "eval {}", "bash <<< {}", ": {}", "echo {} | bash"]
_SCRIPTS = st.recursive(
    _SIMPLE,
    lambda inner: (
        st.builds(str.format, st.sampled_from(_AROUND), inner)
        | st.builds(str.format, st.sampled_from(_QUOTING), inner.map(shlex.quote))
        | st.builds("{}\n{}".format, inner, inner)
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has a `git` that only notes a real push."""
    folder = tmp_path_factory.mktemp("bash")
    (folder / "git").write_text('#!/bin/sh\n[ "$1" = push ] && [ "$2" != --dry-run ] && : >pushed\nexit 0\n')
    (folder / "git").chmod(0o755)
    return folder


@settings(max_examples=100)
@given(script=_SCRIPTS)
def test_the_rules_agree_with_what_bash_runs(folder, script):
    (folder / "pushed").unlink(missing_ok=True)
    env = {"PATH": f"{folder}:/usr/bin:/bin"}
    subprocess.run(["bash", "-c", script], cwd=folder, env=env, input=b"", capture_output=True, check=False)
    # Here-documents within one another are among what the grammar cannot read.
    unread = ("ask",) if script.count("<<") > 1 else ()
    assert check(NO_PUSH, script).action in ("deny" if (folder / "pushed").exists() else "allow", *unread)
