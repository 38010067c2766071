# systemd searches lib/systemd/system below /usr and /usr/local, whatever libdir is.
unitdir = get_option('unitdir') != '' ? get_option('unitdir') : prefix / 'lib/systemd/system'
unit_paths = {'bindir': bindir, 'sbindir': sbindir}

# /dev/nvidiactl, and 32 cards.
nvidia_devices = ['DeviceAllow=/dev/char/195:255 rw']
foreach card : range(32)
  nvidia_devices += f'DeviceAllow=/dev/char/195:@card@ rw'
endforeach

install_data('bindd.socket', install_dir: unitdir)
configure_file(
  input: 'bindd.service.in',
  output: 'bindd.service',
  configuration: unit_paths + {'nvidia_devices': '\n'.join(nvidia_devices)},
  install_dir: unitdir,
)

install_data('bindd-metrics.timer', install_dir: unitdir)
configure_file(
  input: 'bindd-metrics.service.in',
  output: 'bindd-metrics.service',
  configuration: unit_paths,
  install_dir: unitdir,
)
