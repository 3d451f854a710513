# The coding agents, at the versions that their plugins were tested with.
# No install script runs, so that no agent starts outside the tests' network namespace.

# pi needs a newer Node than Debian's. Without rg and fd, some agents try to download them.
from_conda_forge node nodejs=24 ripgrep fd-find
ln -sf "$tools"/node/bin/{node,rg,fd} "$tools/bin"

# For the test of a user's own manifest.
from_debian gdb

# An agent's version does not pin what it depends on, so the date does. Move it with the versions.
from_npm() { # NAME PACKAGE@VERSION PROGRAM, where PROGRAM is a pattern under node_modules
  local program tools=${latest:-$tools} wanted=(--before 2026-12-27 "$2")
  [ -z "${latest-}" ] || wanted=("${2%@*}@latest")
  install_once "$1" npm install --loglevel=error --ignore-scripts --prefix "$tools/$1" "${wanted[@]}"
  program=$(compgen -G "$tools/$1/node_modules/$3") || {
    echo "${wanted[-1]} has no program at $3. Look in $tools/$1, and mend $BASH_SOURCE." >&2
    return 1
  }
  ln -sf "${program%%$'\n'*}" "$tools/bin/$1"
}
from_npm claude @anthropic-ai/claude-code@2.1.358 '@anthropic-ai/claude-code-*64/claude'
from_npm codex @openai/codex@0.177.3 .bin/codex
from_npm copilot @github/copilot@1.0.102 .bin/copilot
from_npm gemini @google/gemini-cli@0.72.0 .bin/gemini
from_npm opencode opencode-ai@1.19.5 'opencode-*64/bin/opencode'
from_npm opencode2 @opencode/cli@2.2.5 '@opencode/cli-*64/bin/opencode'
from_npm pi @mariozechner/pi-coding-agent@0.73.1 .bin/pi
from_npm pi-1.10 @earendil-works/pi-coding-agent@1.10.0 .bin/pi
from_npm qwen @qwen-code/qwen-code@0.24.4 .bin/qwen
