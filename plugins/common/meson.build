# The Python adapters find their modules, and bindctl, in their own directory.
install_data('bindd_adapter.py', 'bindd_fit.py', install_dir: pkglibexecdir)
install_symlink('bindctl', install_dir: pkglibexecdir, pointing_to: bindir / 'bindctl')
