# cmux's multiplexer, which its makers publish as a wheel.
from_debian pip:python3-pip
install_once cmux python3 -m pip install --quiet --no-deps --target "$tools/cmux" cmux==0.13.4
ln -sf "$tools/cmux/cmux_tui/bin/cmux-tui" "$tools/bin/cmux"
