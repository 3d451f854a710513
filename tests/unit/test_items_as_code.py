"""`{item}` is refused where an interpreter would run it, and allowed where it is an argument."""

import shlex

import pytest
from support.plans import job, step, toml

import muxcore
from muxcore.plans.loader import load_plan

AS_CODE = """
python3 -c "print('{item}')"
/usr/bin/python3.12 -W ignore -uBc {item}
python -X dev -cprint({item})
env -u A B=1 timeout -s KILL 5 nice -n 3 python3 -Ic {item}
sudo -u node python3 -c {item}
uv run --with rich python -c {item}
env -S "python3 -c {item}"
node -e {item}
node --require ./setup.js --eval={item}
nodejs -pe {item}
node --print {item}
bun -e {item}
deno eval --ext ts {item}
perl -lane {item}
perl -i.bak -e 1 -E {item}
perl -M{item} x.pl
ruby -r json -ne {item}
php -d a=b -r {item}
lua5.4 -l m -e{item}
awk /{item}/ file
gawk -F : -v a=1 -- /{item}/
busybox awk --field-separator : /{item}/
sed -i s/a/{item}/ file
sed -n -e p file --expression={item}
xargs sed -Ene{item}
jq -r --arg a b .{item}
pwsh -NoProfile -Com Get-Item -Path:{item}
powershell.exe -command {item}
fish "-cecho {item}"
fish -C {item} script.fish
Rscript -e {item}
osascript -e {item}
"""
AS_TEXT = """
python3 -c "import sys; print(sys.argv[1])" {item}
python3 script.py -c {item}
python3 -m pytest -c {item}.ini
python3 -Wignore::Deprecation {item}
node server.js -p {item}
node -e "console.log(process.argv)" -- {item}
deno run main.ts {item}
perl -pi.bake -e s/a/b/ {item}
ruby test.rb -e {item}
awk -v name={item} "$1 == name" {item}.txt
awk -f report.awk {item}
sed -i -e s/a/b/ {item}
sed s/a/b/ {item}
jq --arg name {item} .[$name] {item}.json
grep sed {item}
env A={item} make -e {item}
pwsh -File run.ps1 {item}
"""


def load(sandbox, item="a", **keys):
    each = job("j", step("s", **keys), each=[item])
    return load_plan(sandbox.write("p.toml", f"job = [{toml(each)}]"))


@pytest.mark.parametrize("line", AS_CODE.strip().splitlines())
def test_an_item_is_refused_in_code(sandbox, line):
    argv = shlex.split(line)
    for key in ("command", "verify", "continue_with", "ready"):
        with pytest.raises(muxcore.BadInput, match=f"`{key}` has .*MUXCORE_ITEM"):
            load(sandbox, **{key: {"command": argv} if key == "ready" else argv})


@pytest.mark.parametrize("line", AS_TEXT.strip().splitlines())
def test_an_item_may_be_an_argument(sandbox, line):
    [made] = load(sandbox, command=shlex.split(line)).jobs.values()
    assert list(made.steps[0].command) == shlex.split(line.replace("{item}", "a"))


def test_an_item_that_would_be_taken_for_an_option_with_code_is_refused(sandbox):
    with pytest.raises(muxcore.BadInput, match="Put -- before"):
        load(sandbox, "-eprint 1", command=["perl", "-e", "1;", "{item}"])
    assert load(sandbox, "-eprint 1", command=["perl", "-e", "1;", "--", "{item}"])
