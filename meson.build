project(
  'bindd',
  'cpp',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'warning_level=2',
    'optimization=2',
    'debug=false',
    # Most of the compiler's time goes on headers, so each target is compiled as one file.
    'unity=on',
    'unity_size=64',
  ],
)

fs = import('fs')
cxx = meson.get_compiler('cpp')
add_project_arguments(
  '-Wno-missing-field-initializers',
  '-ffunction-sections',
  '-fdata-sections',
  language: 'cpp',
)
add_project_link_arguments('-Wl,--gc-sections', language: 'cpp')

root = include_directories('.')
embedded_text = files('agent/embedded_text.h.in')
prefix = get_option('prefix')
bindir = prefix / get_option('bindir')
sbindir = prefix / get_option('sbindir')
pkglibexecdir = prefix / get_option('libexecdir') / 'bindd'
pkgdatadir = prefix / get_option('datadir') / 'bindd'

configure_file(
  output: 'build_config.h',
  configuration: {
    'BINDD_VERSION': '"@0@"'.format(meson.project_version()),
    'BINDD_PREFIX': '"@0@"'.format(prefix),
    'BINDD_BINDIR': '"@0@"'.format(bindir),
    'BINDD_SBINDIR': '"@0@"'.format(sbindir),
    'BINDD_PLUGINDIR': '"@0@"'.format(prefix / get_option('libdir') / 'bindd'),
    'BINDD_LIBEXECDIR': '"@0@"'.format(pkglibexecdir),
  },
)

# Debian 12 has no static fmt, and loading a shared library would slow the start of every job.
fmt = declare_dependency(
  dependencies: dependency('fmt').partial_dependency(includes: true),
  compile_args: '-DFMT_HEADER_ONLY',
)
expat = dependency('expat')
glog = dependency('libglog')
hwloc = dependency('hwloc')
libarchive = dependency('libarchive')
libcgroup = dependency('libcgroup')
libcsv = cxx.find_library('csv', has_headers: 'csv.h')
libsystemd = dependency('libsystemd')
utf8proc = dependency('libutf8proc', static: true)

# Each folder is one static library, and may use only those before it.
subdir('agent/base')
subdir('agent/model')
subdir('agent/placement')
subdir('agent/gpus')
subdir('agent/discovery')
subdir('agent/api')
subdir('agent/config')
subdir('agent/client')
subdir('agent/ledger')
subdir('agent/enforce')
subdir('cgroup')
subdir('agent/service')
subdir('agent/daemon')
subdir('agent/cli')
subdir('agent/tools')
subdir('agent/oci')

bindd = executable(
  'bindd',
  daemon_sources,
  dependencies: daemon_deps,
  install: true,
  install_dir: get_option('sbindir'),
)
bindctl = executable(
  'bindctl',
  'agent/cli/bindctl.cc',
  dependencies: cli_dep,
  link_args: bindctl_link_args,
  install: true,
)
bindctl_tools = executable(
  'bindctl-tools',
  tools_sources,
  dependencies: tools_deps,
  install: true,
  install_dir: pkglibexecdir,
)
executable(
  'bindd-oci',
  oci_sources,
  dependencies: [client_dep, enforce_dep],
  link_args: bindctl_link_args,
  install: true,
)

subdir('systemd')
subdir('plugins')
subdir('python')
subdir('etc')
subdir('man')
subdir('bench')
subdir('tests')
