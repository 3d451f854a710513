# Shells whose main thread is not the one that reads the terminal, and a wrapper.
from_debian elvish rlwrap
from_conda_forge pwsh powershell
ln -sf "$tools/pwsh/powershell/pwsh" "$tools/bin"

# For a recipe in the manual.
from_debian jq
