"""Stand-ins for all that is outside muxcore, so that its real code runs with no multiplexer.

clock.py     a clock that jumps, and that runs one thread at a time
machine.py   processes, signals and reboots
panes.py     a backend, with its terminals, its shell and the runner
programs.py  the commands that tests launch
agent.py     a scripted agent, and its plugin
world.py     all of these together, as the `world` fixture

The journal, the launch directories and the file locks are real.
"""
