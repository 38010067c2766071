# Build with "scripts/package rpm". --define 'meson_options ...' passes options to Meson.
# It uses no distribution's macros, so that the rpmbuild of Debian builds and tests it too.
# bindd-slurm-select needs --define 'slurm_source ...', the configured source tree of a Slurm from
# 24.11 on. --define 'slurm_plugindir ...' says where that Slurm keeps its plugins.
%{!?slurm_plugindir: %global slurm_plugindir %{_libdir}/slurm}
%global __provides_exclude select_cons_tres
%global __requires_exclude select_cons_tres
%global units %{_prefix}/lib/systemd/system
%global slurm_release tar -xOf %{_sourcedir}/bindd.tar.gz bindd/scripts/slurm-release | sh -s --

Name:           bindd
Version:        0.2.0
Release:        1%{?dist}
Summary:        Per-node CPU binding agent
License:        Apache-2.0
Source0:        bindd.tar.gz

BuildRequires:  boost-devel >= 1.81
BuildRequires:  gcc-c++ >= 11
BuildRequires:  glibc-static
BuildRequires:  libcsv-devel
BuildRequires:  libstdc++-static
BuildRequires:  meson >= 1.0
BuildRequires:  pkgconfig(expat)
BuildRequires:  pkgconfig(fmt)
BuildRequires:  pkgconfig(gflags)
BuildRequires:  pkgconfig(hwloc)
BuildRequires:  pkgconfig(libarchive)
BuildRequires:  pkgconfig(libcgroup)
BuildRequires:  pkgconfig(libglog)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libutf8proc)
BuildRequires:  slurm-devel
Requires:       dbus
Requires:       procps-ng
Requires:       systemd
Recommends:     python3

%description
bindd gives each job on a compute node its own CPUs, chosen by cores, caches,
NUMA nodes and devices, and keeps the job on them with cpusets.

This package has the agent, the bindctl command, the runtime for Docker and
Podman, and the adapters for PBS and Grid Engine.

%package slurm
Summary:        Per-node CPU binding agent - Slurm plugin
Requires:       (slurm >= %(%{slurm_release}) with slurm < %(%{slurm_release} --next))
Recommends:     bindd = %{version}-%{release}

%description slurm
This package has the SPANK plugin. Compute nodes need it with the agent, and
login nodes need it alone.

%if %{defined slurm_source}
%package slurm-select
Summary:        Per-node CPU binding agent - Slurm controller plugins
# These binaries are compiled with Slurm's internal headers, which are GPL-2.0-or-later.
License:        GPL-3.0-only
# It names no version of Slurm, whose updates must install. Beside another one, the plugins step aside.
Requires:       bindd-slurm = %{version}-%{release}

%description slurm-select
This package has the plugins for slurmctld, which size each job by its request
and choose its nodes and cores. Only the controller and its backup need it.
%endif

%prep
%setup -q -n bindd

%build
export CXXFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"
meson setup build --prefix=%{_prefix} --libdir=%{_libdir} --libexecdir=%{_libexecdir} \
  --sbindir=%{_sbindir} -Dtests=disabled -Dslurm=enabled %{?meson_options} \
  -Dslurm_source=%{?slurm_source} -Dslurm_plugindir=%{slurm_plugindir}
ninja -C build %{?_smp_mflags}

%install
meson install -C build --no-rebuild --destdir %{buildroot}

# Only the agent is stopped and restarted. Jobs live outside its units.
%preun
if [ "$1" = 0 ]; then
  systemctl disable --now bindd.socket bindd.service || :
fi

# Release 0.1 had these units. Its module in a running slurmctld steers no job without the survey.
%pre slurm
if [ -e %{units}/bindd-slurm-publisher.service ]; then
  systemctl disable --now bindd-slurm-publisher.service bindd-slurm-survey.timer || :
  systemctl stop bindd-slurm-survey.service || :
  systemctl reset-failed bindd-slurm-publisher.service bindd-slurm-survey.service 2>/dev/null || :
  rm -rf /var/lib/bindd-slurm
fi

%postun
systemctl daemon-reload || :
if [ "$1" != 0 ]; then
  systemctl try-restart bindd.service || :
fi

%files
%license LICENSE
%{_bindir}/bindctl
%{_bindir}/bindd-oci
%{_sbindir}/bindd
%{_libexecdir}/bindd
%{_datadir}/bindd
%{_prefix}/lib/python3*/*-packages/bindd
%{_datadir}/bash-completion/completions/bindctl
%{_mandir}/man?/*
%{units}/bindd*
%exclude %{_libexecdir}/bindd/slurm-*
%exclude %{_datadir}/bindd/slurm
%exclude %{units}/bindd-slurm-*
%exclude %{_mandir}/man8/spank_bindd.8*

%files slurm
%license LICENSE
%dir %{_libdir}/bindd
%{_libdir}/bindd/spank_bindd.so
%dir %{_libexecdir}/bindd
%{_libexecdir}/bindd/slurm-*
%dir %{_datadir}/bindd
%{_datadir}/bindd/slurm
%{units}/bindd-slurm-*
%{_mandir}/man8/spank_bindd.8*

%if %{defined slurm_source}
%files slurm-select
%{_libdir}/bindd/job_submit_bindd.so
%{_libdir}/bindd/select_cons_tres.so
%endif
