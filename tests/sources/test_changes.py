"""Tests reading the text that each agent's tools, and shell commands, put into files."""

import json

import pytest

from pipeline.calls import ToolCall
from sources.call_arguments import guess_call
from sources.changes.calls import call_changes
from sources.changes.commands import SIGNS_OF_A_CHANGE
from sources.changes.patches import TextChange
from sources.values import call_text

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-old\n+new\n*** End Patch"
PAIR = {"old_string": "old", "new_string": "new"}
CHUNK = {"TargetContent": "old", "ReplacementContent": "new"}
SED = "sed -i s/old/new/ a.py"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Edit", {"file_path": "a.py", **PAIR}),
        ("MultiEdit", {"file_path": "a.py", "edits": [PAIR]}),
        ("StrReplace", {"path": "a.py", **PAIR}),
        ("replace", {"file_path": "a.py", **PAIR, "instruction": "Renew"}),
        ("edit", {"path": "a.py", "old_str": "old", "new_str": "new"}),
        ("edit", {"filePath": "a.py", "oldString": "old", "newString": "new"}),
        ("replace_file_content", {"TargetFile": "a.py", **CHUNK}),
        ("multi_replace_file_content", {"TargetFile": "a.py", "ReplacementChunks": [CHUNK]}),
        ("apply_patch", PATCH),
        ("patch", {"patchText": PATCH}),
        ("shell", {"command": ["apply_patch", PATCH]}),
        ("shell", {"command": ["bash", "-lc", f"apply_patch <<'END'\n{PATCH}\nEND"]}),
        ("exec", f"text(await tools.apply_patch({json.dumps(PATCH)}))"),
        ("exec", f"const patch = `{PATCH}`;\nawait tools.apply_patch(patch)"),
        ("exec", f"await tools.exec_command({{cmd: {json.dumps(SED)}}})"),
        ("run_command", {"CommandLine": SED}),
    ],
)
def test_each_agents_edit_is_read_with_or_without_its_structure(tool, arguments):
    for call in (ToolCall(tool, arguments), guess_call(call_text(tool, arguments))):
        assert call_changes(call) == [TextChange("a.py", "old", "new")]


@pytest.mark.parametrize(
    ("command", "changes"),
    [
        ("cd lib && cat > a <<'E'\n$x\nE\nls", [("lib/a", "", "$x\n")]),
        ("cat <<E >> a\n\\$x\nE", [("a", "", "$x\n")]),
        ("cat <<E | sudo tee -a a\nx\nE", [("a", "", "x\n")]),
        ("echo x | tee a >/dev/null", [("a", "", "x")]),
        ("printf 'x\\ny' > a 2>&1", [("a", "", "x\ny")]),
        ("sed -i '' -e 's|\\ba\\.b|c|g' a b", [("a", "a.b", "c"), ("b", "a.b", "c")]),
        ("sed -i '/^import/a\\\nimport os' a", [("a", "", "import os")]),
        ("perl -pi -e 's/x/y/' a", [("a", "x", "y")]),
        ("git ls-files | xargs sed -i s/x/y/", [("", "x", "y")]),
        ('for f in *; do sed -i s/x/y/ "$f"; done', [("", "x", "y")]),
        ("git mv a.py lib", [("lib/a.py", "", "", "a.py")]),
        ("git apply <<E\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-x\n+y\nE", [("a", "x", "y")]),
        (
            "python3 - <<'E'\np='a'\ns=open(p).read().replace('x','y')\nopen(p, 'w').write(s)\nE",
            [("a", "x", "y")],
        ),
        ("python -c \"Path('a').write_text('x')\"", [("a", "", "x")]),
        ("sed -n 1p a; grep '> b' a; cat < a; git rm --cached a", []),
        ("git commit -m \"$(cat <<'E'\nmv a b > c\nE\n)\"", []),
        ("python - <<'E'\nimport sys\nsys.stdout.write('x'.replace('x', 'y'))\nE", []),
    ],
)
def test_a_command_changes_only_what_it_shows(command, changes):
    assert call_changes(ToolCall("Bash", {"command": command})) == [TextChange(*c) for c in changes]
    assert not changes or any(sign in command for sign in SIGNS_OF_A_CHANGE)
