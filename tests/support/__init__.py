from support import system

system.use_selected()
