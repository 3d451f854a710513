# kitty, with a display and OpenGL in software.
from_debian kitty Xvfb:xvfb
compgen -G '/usr/lib/*/dri/swrast_dri.so' >/dev/null || from_debian libgl1-mesa-dri
