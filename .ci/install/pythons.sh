# The newest Python, for a second pass, and the installers that the README names.
from_conda_forge python-newest python pip
from_conda_forge installers uv actionlint
ln -sf "$tools"/installers/bin/{uv,actionlint} "$tools/bin"
from_debian pipx
