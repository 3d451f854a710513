# The shells and multiplexers.
from_debian make git tmux zsh fish dash tcsh ksh direnv screen lsof strace script:bsdutils ps:procps
from_debian whiptail fzf less
from_conda_forge programs zellij=0.43.1 nushell
from_conda_forge tmux-3.2a tmux=3.2a
from_conda_forge tmux-3.6a tmux=3.6a
ln -sf "$tools"/programs/bin/{zellij,nu} "$tools/bin"
