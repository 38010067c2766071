# Meson runs on Python itself, and knows where this system keeps modules.
python = import('python').find_installation()
python_dir = python.get_install_dir()
# Debian's Python looks in lib/python3 only below /usr.
if prefix != '/usr'
  python_dir = python_dir.replace('/python3/', '/python@0@/'.format(python.language_version()))
endif
install_data('bindd/__init__.py', 'bindd/py.typed', install_dir: python_dir / 'bindd')
